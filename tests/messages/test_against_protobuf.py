"""Random messages of random types, against the protobuf package."""

import random

import pytest
from google.protobuf.message import DecodeError
from message_types import expected_value, random_bytes, random_type, sorted_by_map_keys

import rapidrec as rr
from support import save


def check(path, message, payloads, columns=None, keys_at=None):
    rows = {
        key: column.tolist()
        for key, column in rr.Dataset(path, message=message, columns=columns).read().items()
    }
    parsed = list(map(message.FromString, payloads))
    for key, found in rows.items():
        found = sorted_by_map_keys(message.DESCRIPTOR, key, found, keys_at or rows.get)
        assert found == [expected_value(each, key.split("/")) for each in parsed], key
    return rows


@pytest.mark.parametrize("seed", range(60))
def test_every_field(seed, path):
    message = random_type(rng := random.Random(seed))
    payloads = [random_bytes(message.DESCRIPTOR, rng) for _ in range(40)]
    rows = check(save(path, *payloads), message, payloads)
    # A field gives the same alone, although it depends on the rest of its oneof and on its map's keys.
    for key in rng.sample(list(rows), 5):
        assert list(check(path, message, payloads, [key], rows.get)) == [key]


@pytest.mark.parametrize("seed", range(60, 80))
def test_a_recursive_type_is_followed_as_far_as_it_is_named(seed, path):
    message, names = random_type(rng := random.Random(seed)), []
    described = message.DESCRIPTOR
    while len(names) < 4 and (
        inner := [
            each
            for each in described.fields
            if each.message_type and not each.message_type.GetOptions().map_entry
        ]
    ):
        names.append((field := rng.choice(inner)).name)
        described = field.message_type
    payloads = [random_bytes(message.DESCRIPTOR, rng) for _ in range(200)]
    rows = check(save(path, *payloads), message, payloads, ["/".join(names) or "id"])
    assert "/".join([*names, "id"]) in rows


@pytest.mark.parametrize("seed", range(10))
def test_changed_bytes_are_read_as_the_package_reads_them_or_refused(seed):
    message, refused = random_type(rng := random.Random(seed)), 0
    schema = rr.Dataset(__file__, message=message, columns=["id"]).schema
    everything = rr.Dataset(__file__, message=message).schema
    for _ in range(300):
        payload = bytearray(random_bytes(message.DESCRIPTOR, rng) or b"\x08")
        payload[rng.randrange(len(payload))] = rng.randrange(256)
        try:
            expected = [expected_value(message.FromString(bytes(payload)), ["id"])]
        except DecodeError:
            expected = None
        try:
            rr.parse([payload], everything)
        except rr.SchemaError as error:
            assert error.record == 0 and (expected is None or "UTF-8" in str(error))
            refused += 1
        if expected:
            assert rr.parse([payload], schema)["id"].tolist() == expected
    assert refused > 30
