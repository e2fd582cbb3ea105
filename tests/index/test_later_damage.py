"""Files that were damaged after their index was saved, and `max_skipped`."""

import functools
import gzip
import random

import numpy as np
import pytest

import rapidrec as rr
import servers
import stored
from stored import ID, global_batches, state_after
from support import flipped, ids, until_error

pytestmark = pytest.mark.filterwarnings("ignore:.*lost")
ROWS = 6000
ORDERS = [{}, {"shuffle": True}, {"shuffle": "blocks"}]


@pytest.fixture(scope="module")
def offsets(tmp_path_factory):
    [path] = stored.shards(tmp_path_factory.mktemp("plain"), "plain", [ROWS])
    return np.cumsum([0, *(len(record) + 16 for record in rr.Dataset(path).records())]).tolist()


def damaged_since(path, form, damage, **options):
    """A dataset with the index of the valid file. `damage` changes the frames."""
    path.write_bytes(stored.content(form, ROWS))
    rr.Dataset(path).save_index(index := path.with_name("index"))
    path.write_bytes(stored.FORMS[form](damage(stored.plain(ROWS))))
    return rr.Dataset(path, ID, index=index, **options)


@pytest.mark.parametrize("record", [0, 3000, ROWS - 1])
@pytest.mark.parametrize(
    "where", [1, 9, 14, -1], ids=["length", "its checksum", "payload", "its checksum too"]
)
@pytest.mark.parametrize("form", ["plain", "stored gzip"])
def test_a_damaged_record_is_left_out_of_its_batch(form, where, record, offsets, path):
    place = offsets[record + (where < 0)] + where
    dataset = damaged_since(path, form, lambda frames: flipped(frames, place), on_corrupt="skip")
    (valid := path.with_name("valid")).write_bytes(stored.content(form, ROWS))
    for options in ORDERS:
        expected = [
            [id for id in each if id != record]
            for each in global_batches(rr.Dataset(valid, ID), 500, 1, **options)
        ]
        assert (
            global_batches(dataset, 500, 1, **options)
            == expected
            == global_batches(dataset, 500, 2, **options)
        )
    assert (
        len(dataset) == ROWS
        and dataset[3001]["id"] == 3001
        and dataset.take([record, 7])["id"].tolist() == [7]
    )
    assert [(each.record, each.offset, each.end) for each in dataset.skipped] == [
        (record, *offsets[record : record + 2])
    ]

    strict = rr.Dataset(path, ID, index=path.with_name("index"))
    rows, error = until_error(strict)
    assert len(rows) == record and (error.record, error.offset) == (record, offsets[record])
    for use in (lambda: dataset[record], lambda: ids(strict.batches(9, shuffle="blocks"))):
        with pytest.raises(rr.CorruptRecordError, match=f"record {record},"):
            use()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("form", ["plain", "gzip", "our gzip", "our zstd", "small members", "Snappy"])
def test_any_damage_keeps_every_number_and_reports_every_loss(form, seed, path):
    rng, content = random.Random(seed), bytearray(stored.content(form, ROWS))
    path.write_bytes(content)
    rr.Dataset(path).save_index(index := path.with_name("index"))
    for _ in range(seed + 1):
        size = rng.choice([1, 30, 5000])
        start = rng.randrange(5000, len(content) - size - 30)
        content[start : start + size] = rng.choice([bytes, rng.randbytes])(size)
    path.write_bytes(content)
    for options in ORDERS[: 2 if form == "Snappy" else 3]:
        dataset = rr.Dataset(path, index=index, on_corrupt="skip")
        batches = list(dataset.batches(100, index_key="row", **options))
        found = ids(batches)
        assert ids(batches, "row") == found and len(set(found)) == len(found) < ROWS
        assert [blob for each in batches for blob in each["blob"].tolist()] == [
            stored.blobs(ROWS)[n] for n in found
        ]
        assert form != "plain" or len(found) > ROWS - 2000
        assert len(
            ids(
                rr.Dataset(path, index=index, on_corrupt="skip", max_skipped=ROWS - len(found)).batches(
                    100, **options
                )
            )
        )
        with pytest.raises(rr.CorruptRecordError, match="max_skipped"):
            ids(
                rr.Dataset(path, index=index, on_corrupt="skip", max_skipped=ROWS - len(found) - 1).batches(
                    100, **options
                )
            )


def test_a_zeroed_range_costs_only_its_own_records(offsets, path):
    start, end = offsets[100] + 20, offsets[110] - 3
    dataset = damaged_since(
        path, "plain", lambda data: data[:start] + bytes(end - start) + data[end:], on_corrupt="skip"
    )
    assert ids(dataset.batches(64)) == [*range(100), *range(110, ROWS)] and dataset[110]["id"] == 110


def test_scattered_flips_cost_only_their_own_records(offsets, path):
    rng = random.Random(0)
    places = {
        record: offsets[record] + rng.choice([0, 9, 13, -1 - offsets[record] + offsets[record + 1]])
        for record in [7, 8, *range(20, 1500, 37)]
    }
    dataset = damaged_since(
        path, "plain", lambda frames: functools.reduce(flipped, places.values(), frames), on_corrupt="skip"
    )
    assert ids(dataset.batches(64)) == [record for record in range(ROWS) if record not in places]


@pytest.mark.parametrize("shift", [0, 5])
def test_valid_frames_in_the_wrong_place_are_never_used(shift, path):
    rr.write(path, {"id": np.arange(1000, 3000)}, index=path.with_name("index"))
    content = bytearray(flipped(path.read_bytes(), 100 * 32 + 14))
    content[16384 + shift : 20480 + shift] = content[40960 + shift : 45056 + shift]
    path.write_bytes(content)
    batches, error = until_error(
        rr.Dataset(path, ID, index=path.with_name("index"), on_corrupt="skip").batches(9, index_key="row")
    )
    assert ids(batches) == [1000 + row for row in ids(batches, "row")] and (error or len(ids(batches)) > 1000)


@pytest.mark.parametrize("kind", ["synced gzip", "shared seek points"])
def test_damage_stops_at_the_next_seek_point_at_any_world_size(kind, path):
    blob = np.random.default_rng(0).bytes(2000)
    repeated = gzip.compress(stored.frames_of({"id": np.arange(ROWS * 4), "blob": [blob] * ROWS * 4}))
    path.write_bytes(content := stored.content(kind, ROWS * 4) if kind == "synced gzip" else repeated)
    rr.Dataset(path).save_index(index := path.with_name("index"))
    path.write_bytes(content[:9000] + bytes(512) + content[9512:])
    dataset = rr.Dataset(path, ID, index=index, on_corrupt="skip")
    alone = global_batches(dataset, 500, 1)
    assert [each for each in global_batches(dataset, 500, 2) if each] == alone and sum(
        map(len, alone)
    ) > ROWS * 3


def test_random_access_to_a_damaged_stream_skips(path):
    path.write_bytes(content := stored.content("Snappy", ROWS))
    rr.Dataset(path).save_index(index := path.with_name("index"))
    path.write_bytes(content[:-90_000] + bytes(512) + content[-90_000 + 512 :])
    dataset = rr.Dataset(path, ID, index=index, on_corrupt="skip")
    taken = dataset.take(range(ROWS - 1, -1, -1))["id"].tolist()
    assert taken[-5000:] == [*range(4999, -1, -1)] and len(taken) < ROWS and dataset.skipped


def test_a_remote_row_that_is_damaged_raises(offsets, path):
    damaged_since(path, "plain", lambda frames: flipped(frames, offsets[5] + 14))
    with servers.http_server({}) as server:
        dataset = rr.Dataset(
            stored.served(server, path), ID, index=path.with_name("index"), on_corrupt="skip"
        )
        with pytest.raises(rr.CorruptRecordError, match="record 5"):
            dataset.__getitems__([4, 5, 6])


@pytest.mark.parametrize("options", [ORDERS[0], ORDERS[2]])
def test_a_job_that_met_damage_resumes_with_skipping_but_not_with_another_numbering(options, offsets, path):
    strict = damaged_since(path, "plain", lambda frames: flipped(frames, offsets[5000] + 14))
    skipping, index = {"schema": ID, "on_corrupt": "skip"}, path.with_name("index")
    batches, error = until_error(loader := strict.batches(100, **options))
    (resumed := rr.Dataset(path, index=index, **skipping).batches(100, **options)).load_state_dict(
        loader.state_dict()
    )
    assert error.record == 5000 and sorted(ids(batches) + ids(resumed)) == [*range(5000), *range(5001, ROWS)]
    for saved_with, resumed_with in [(index, None), (None, index)]:
        state = state_after(rr.Dataset(path, index=saved_with, **skipping).batches(100, **options), 55)
        with pytest.raises(ValueError, match="use the same index"):
            rr.Dataset(path, index=resumed_with, **skipping).batches(100, **options).load_state_dict(state)


def test_an_index_of_a_damaged_file_says_what_it_leaves_out(offsets, path):
    path.write_bytes(flipped(stored.plain(ROWS), offsets[3000] + 14))
    dataset = stored.indexed(path, index := path.with_name("index"), on_corrupt="skip")
    assert [each[:3] for each in dataset.skipped] == [(str(path), 3000, offsets[3000])]
    assert len(dataset) == ROWS - 1 and dataset[3000]["id"] == 3001
    for options in ORDERS:
        assert ids(dataset.batches(99, **options)) == ids(
            rr.Dataset(path, ID, on_corrupt="skip").batches(99, **options)
        )
    with pytest.raises(rr.CorruptRecordError, match=r"record 3000.*on_corrupt='skip'"):
        rr.Dataset(path, index=index)


def test_max_skipped_counts_each_record_once(offsets, path):
    frames = stored.plain(ROWS)
    for record in (10, 11, 4000):
        frames = flipped(frames, offsets[record] + 14)
    path.write_bytes(frames)
    enough, too_few = (rr.Dataset(path, ID, on_corrupt="skip", max_skipped=limit) for limit in (3, 2))
    for use in (
        len,
        lambda each: len(each.read()["id"]),
        lambda each: len(ids(each.batches(9, shuffle=True))),
        len,
    ):
        assert use(enough) == ROWS - 3
        with pytest.raises(rr.CorruptRecordError, match=r"max_skipped=2.*record 4000"):
            use(too_few)
    with pytest.raises(ValueError, match="only to on_corrupt='skip'"):
        rr.Dataset(path, max_skipped=1)


@pytest.mark.parametrize("form", ["zeroed middle", "zeroed end", "gzip"])
def test_max_skipped_estimates_the_records_of_a_long_range(form, offsets, path):
    frames, (start, end) = stored.plain(ROWS), (offsets[3000], offsets[-1 if form == "zeroed end" else 5999])
    frames = frames[:start] + bytes(end - start) + frames[end:]
    path.write_bytes(gzip.compress(flipped(stored.plain(ROWS), start), 1) if form == "gzip" else frames)
    assert len(rr.Dataset(path, ID, on_corrupt="skip", max_skipped=3500).read()["id"]) <= 3001
    with pytest.raises(rr.CorruptRecordError, match="max_skipped=2500"):
        rr.Dataset(path, ID, on_corrupt="skip", max_skipped=2500).read()
