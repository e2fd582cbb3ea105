"""A dataset of messages is a dataset like any other."""

import json
import pickle

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, struct_pb2, text_format, timestamp_pb2, type_pb2
from message_types import class_of

import rapidrec as rr
from conftest import peer
from support import as_lists, example, save

FILE = text_format.Parse(
    """
    name: "drive.proto" package: "cars" syntax: "proto2"
    message_type {
      name: "Drive"
      field { name: "id" number: 1 type: TYPE_UINT64 }
      field { name: "city" number: 2 type: TYPE_STRING default_value: "none" }
      field { name: "tokens" number: 3 type: TYPE_INT32 label: LABEL_REPEATED }
      field { name: "frames" number: 4 type: TYPE_MESSAGE type_name: "Frame" label: LABEL_REPEATED }
      field { name: "earlier" number: 5 type: TYPE_MESSAGE type_name: "Drive" }
    }
    message_type {
      name: "Frame"
      field { name: "speed" number: 1 type: TYPE_DOUBLE }
      field { name: "image" number: 2 type: TYPE_BYTES }
      field { name: "boxes" number: 3 type: TYPE_MESSAGE type_name: "Box" label: LABEL_REPEATED }
    }
    message_type { name: "Box" field { name: "edges" number: 1 type: TYPE_FLOAT label: LABEL_REPEATED } }
    """,
    descriptor_pb2.FileDescriptorProto(),
)
Drive = class_of(FILE, "Drive")
KEYS = ["id", "city", "tokens", "frames/speed", "frames/image", "frames/boxes/edges"]


def png(value):
    return rr.parse(rr.serialize({"a": np.full((1, 2, 3, 3), value, "uint8")}, {"a": rr.Image()}))["a"][0]


def drive(number):
    frames = [
        {"speed": step / 10, "image": png(step), "boxes": [{"edges": [1, 2]}] * step}
        for step in range(number % 3)
    ]
    return Drive(id=number, city="Köln" if number % 2 else None, tokens=range(number), frames=frames)


@pytest.fixture
def drives(path):
    rr.write(path, map(drive, range(6)))
    return rr.Dataset(path, message=Drive)


def test_columns_and_their_forms(drives):
    batch = drives.take([2, 1])
    assert list(batch) == KEYS == list(drives.schema) and batch["id"].values.dtype == np.uint64
    assert batch["city"].tolist() == [None, "Köln"] and batch["city"].values.tolist() == ["none", "Köln"]
    assert isinstance(batch["tokens"], rr.Ragged) and batch["tokens"].values.dtype == np.int32
    assert batch["frames/boxes/edges"].tolist() == [[[], [[1, 2]]], [[]]]
    assert drives[5]["frames/speed"].tolist() == [0, 0.1] and list(drives)[3]["city"] == "Köln"


def test_prefixes_overrides_and_keys(drives):
    overrides = {
        "frames/image": rr.Image(2, resize="stretch", region_key="region"),
        "city": rr.Fixed("bytes"),
        "stored": rr.Fixed("bytes", key="frames/image"),
        "all": rr.Payload(),
    }
    row = rr.Dataset(drives.files, message=Drive.DESCRIPTOR, overrides=overrides)[5]
    assert (
        row["frames/image"].values[:, 0, 0, 0].tolist() == [0, 1]
        and row["region"].tolist() == [[0, 0, 2, 3, 0]] * 2
    )
    assert (row["city"], row["stored"][1], row["all"]) == (
        "Köln".encode(),
        png(1),
        drive(5).SerializeToString(),
    )
    chosen = rr.Dataset(
        drives.files, message=Drive, columns=["frames", "earlier/earlier/id"], overrides=overrides
    )
    assert list(chosen.schema) == [
        "frames/speed",
        "frames/image",
        "region",
        "frames/boxes/edges",
        "earlier/earlier/id",
    ]
    assert list(rr.Dataset(drives.files, {"tokens": rr.VarLen("int32")}, message=Drive)[0]) == ["tokens"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"columns": ["frames/sped"]}, rr.SchemaError, "cars.Frame.*Did you mean 'frames/speed'"),
        ({"columns": ["id/x"]}, rr.SchemaError, "the scalar 'id'"),
        ({"columns": ["earlier/" * 200 + "id"]}, ValueError, "limit of 100"),
        ({"overrides": {"frames": rr.Image()}}, rr.SchemaError, "is a message"),
        ({"overrides": {"id": rr.Image()}}, rr.SchemaError, "holds uint64"),
        ({"overrides": {"id": rr.Fixed("int8")}}, rr.SchemaError, "holds uint64"),
        ({"overrides": {"tokens": rr.VarLen("int32", pad_to=3)}}, rr.SchemaError, "padding"),
        ({"message": "cars.Drive"}, TypeError, "class or its descriptor"),
    ],
)
def test_bad_arguments(options, error, message, drives):
    with pytest.raises(error, match=message):
        rr.Dataset(drives.files, **{"message": Drive} | options)


def test_loaders_views_tables_and_pickles(drives, tmp_path):
    whole = as_lists(drives.read())
    loader = pickle.loads(pickle.dumps(drives)).batches(2, shuffle=True, index_key="row")
    shuffled = as_lists(rr.concatenate(list(loader)))
    assert all(shuffled[key] == [whole[key][row] for row in shuffled["row"]] for key in KEYS)
    assert peer("pyarrow").table(drives).to_pydict() == whole == as_lists(rr.mix([drives]).read())
    assert drives.to_pandas()["city"][1] == "Köln"
    assert drives.pack("tokens", 5).read()["tokens"].ravel().tolist() == [
        n for row in range(6) for n in range(row)
    ]
    steps = drives.steps({"frames/boxes/edges": [0, 1]}).read()
    assert steps["id"].tolist() == [1, 2, 2, 4, 5, 5] and steps["frames/boxes/edges"][1].tolist() == [
        [],
        [[1, 2]],
    ]
    only = rr.Dataset(drives.files, message=Drive, columns="id")
    assert only.filter(lambda batch: batch["city"] == "Köln", ["city"]).read()["id"].tolist() == [1, 3, 5]
    flat = rr.Dataset(drives.files, message=Drive, columns=["id", "city", "tokens"])
    assert rr.Dataset(rr.write(tmp_path / "examples", flat)).read()["tokens"].tolist() == whole["tokens"]


def test_bad_records_are_located(path):
    for payload, message, feature in [
        (b"\x22\5\x09", "not a valid cars.Drive", None),
        (b"\x12\1\xff", "UTF-8", "city"),
    ]:
        with pytest.raises(rr.SchemaError, match=message) as caught:
            rr.Dataset(save(path, b"\x08\1", payload), message=Drive).read()
        assert (caught.value.path, caught.value.record, caught.value.feature) == (str(path), 1, feature)
    with pytest.warns(UserWarning, match="Check that they are of google.protobuf.Timestamp"):
        rr.Dataset(save(path, example(a=1)), message=timestamp_pb2.Timestamp).read()


def test_a_message_beside_the_examples_own_decoder(path):
    save(path, example(b=[1, 2]), example(a=b"x"))
    rows = as_lists(rr.Dataset(path, message=rr.Example).read())
    assert rows["features/feature/key"] == [["b"], ["a"]]
    assert rows["features/feature/value/int64_list/value"] == [[[1, 2]], [[]]]
    assert "list_value/values" not in " ".join(rr.Dataset(path, message=struct_pb2.Value).schema)


def test_the_command_line(drives, cli, tmp_path):
    (described := tmp_path / "set.pb").write_bytes(
        descriptor_pb2.FileDescriptorSet(file=[FILE]).SerializeToString()
    )
    options = [*drives.files, "--proto", described, "--message", "Drive"]
    assert cli("head", "--json", "-n", 2, *options).json_lines[0] == {"id": 0}
    assert "city: 'Köln'" in cli("head", *options).out
    facts = json.loads(cli("inspect", "--json", *options).out)
    assert (
        facts["features"]["frames/speed"]["range"] == [0, 0.1] and facts["features"]["city"]["missing"] == 0.5
    )
    assert "overrides = {\n    'frames/image': rr.Image()," in cli("inspect", *options).out
    assert (
        cli("convert", options[0], out := tmp_path / "out.jsonl", *options[1:], "--column", "tokens").status
        == 0
    )
    assert out.read_text().splitlines()[2] == '{"tokens": [0, 1]}'
    for arguments, message in [
        (options[:3], "together"),
        ([*options[:4], "cars.Driver"], "Did you mean 'cars.Drive'"),
        ([options[0], "--proto", __file__, "--message", "Drive"], "--include_imports"),
    ]:
        outcome = cli("head", *arguments)
        assert outcome.status == 2 and message in outcome.err


def test_a_struct_is_written_as_a_message(path):
    (struct := struct_pb2.Struct()).update({"text": "x", "number": 0.1})
    rr.write(path, [struct])
    assert list(map(struct_pb2.Struct.FromString, rr.Dataset(path).records())) == [struct]


def test_partitions_and_filters_on_fields_that_are_left_out(tmp_path):
    for day in (1, 2):
        (folder := tmp_path / f"day={day}").mkdir()
        rr.write(folder / "part", [type_pb2.Type(name=f"n{day}", source_context={"file_name": f"f{day}"})])

    assert rr.Dataset(tmp_path, message=type_pb2.Type, columns="day").read()["day"].tolist() == [1, 2]
    payloads = rr.Dataset(tmp_path, {"record": rr.Payload()})
    assert len(payloads.filter(lambda batch: batch["day"] == 2, "day")) == 1
    names = rr.Dataset(tmp_path, message=type_pb2.Type, columns="name")
    assert names.filter(lambda batch: batch["day"] == 2, "day").read()["name"].tolist() == ["n2"]
    first = names.filter(lambda batch: batch["source_context/file_name"] == "f1", "source_context")
    assert first.read()["name"].tolist() == ["n1"]
    with pytest.raises(rr.SchemaError, match="Did you mean 'name'"):
        names.filter(bool, "nmae")


def test_a_partition_that_hides_a_field_gives_a_warning(tmp_path):
    (tmp_path / "name=1").mkdir()
    rr.write(tmp_path / "name=1" / "part", [type_pb2.Type(name="own", oneofs=["a"])])
    with pytest.warns(match="both a partition and a field"):
        assert rr.Dataset(tmp_path, message=type_pb2.Type).read()["name"].tolist() == [1]
