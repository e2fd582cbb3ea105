"""`key=`, `Payload`, and a key that is in both the context and the feature lists."""

import json
import pickle

import numpy as np
import pytest

import rapidrec as rr
from conftest import CORPUS, peer, unavailable
from support import as_lists, example, feature_lists, save

SPECS = [
    (rr.Fixed, ("int64",), [1, 2]),
    (rr.VarLen, ("float32",), [[1.0], []]),
    (rr.VarLen, (rr.Raw("uint8", 1),), [[[1], [2]], []]),
    (rr.Steps, (rr.Fixed("int64"),), [[1, 2], [3]]),
    (rr.Nullable, (rr.Fixed("bytes"),), [None, b"a"]),
    (rr.Raw, ("int16", 2), [[1, 2], [3, 4]]),
    (rr.Tensor, ("int8",), [[1], [2, 3]]),
    (rr.Image, ((1, 1), 1), [[[[1]]], [[[2]]]]),
]


@pytest.mark.parametrize(("kind", "arguments", "rows"), SPECS)
def test_a_column_is_read_and_written_under_its_key(kind, arguments, rows, path, tmp_path):
    plain, keyed = kind(*arguments), kind(*arguments, key="a/b")
    assert keyed != plain and eval(repr(keyed), vars(rr)) == keyed == pickle.loads(pickle.dumps(keyed))
    records = rr.serialize({"a/b": rows}, {"a/b": plain}).tolist()
    assert rr.serialize({"x": rows}, {"x": keyed}).tolist() == records
    rr.write(path, [{"x": row} for row in rows], {"x": keyed})
    dataset = rr.Dataset(path, {"x": keyed})
    assert list(dataset.records()) == records and as_lists(dataset.read()) == {"x": rows}
    for number, data in enumerate((dataset, dataset.batches(1))):
        assert list(rr.Dataset(rr.write(tmp_path / str(number), data)).records()) == records
    assert peer("pyarrow").table(dataset).column_names == ["x"]
    both = rr.Dataset(path, {"x": keyed, "a/b": plain, "y": keyed})
    assert as_lists(both.read()) == dict.fromkeys(["x", "a/b", "y"], rows)
    copied = rr.Dataset(rr.write(tmp_path / "both", both), dict.fromkeys(["x", "a/b", "y"], plain))
    assert as_lists(copied.read()) == as_lists(both.read())


def test_one_key_feeds_columns_of_other_forms(path):
    # Two Examples in a row are merged, which takes the slow decoder.
    save(path, *[example(a=[1, 2], b=0), example(a=[9], b=0) + example(a=[3, 4])] * 50)
    overrides = {"list": rr.VarLen("int8", key="a"), "square": rr.Fixed("int32", (1, 2), key="a")}
    batch = rr.Dataset(path, overrides=overrides).read()
    assert list(batch) == ["a", "b", "list", "square"]
    assert (
        batch["a"].tolist()
        == batch["list"].tolist()
        == batch["square"][:, 0].tolist()
        == [[1, 2], [3, 4]] * 50
    )
    with pytest.raises(rr.SchemaError, match="'c' is not in"):
        rr.Dataset(path, overrides={"a": rr.Fixed("int64", key="c")}).read()
    with pytest.warns(UserWarning, match="had the feature 'c'"):
        rr.Dataset(path, {"a": rr.VarLen("int64", key="c")}).read()


def test_a_key_belongs_to_the_whole_spec():
    assert rr.Nullable(rr.Steps(rr.Fixed("bool", key="a"))) == rr.Nullable(
        rr.Steps(rr.Fixed("bool")), key="a"
    )
    with pytest.raises(ValueError, match="Give it once"):
        rr.Steps(rr.Fixed("bool", key="a"), key="b")
    with pytest.raises(TypeError, match="key must be str"):
        rr.Audio(key=b"a")
    with pytest.raises(TypeError, match="no feature"):
        rr.Nullable(rr.Payload())
    with pytest.raises(ValueError, match="both be stored under the key 'a'"):
        rr.serialize({"a": [1], "b": [1]}, {"a": rr.Fixed("int64"), "b": rr.Fixed("int64", key="a")})
    with pytest.raises(rr.SchemaError, match="another column under this key"):
        rr.serialize({"a": [1], "b": [1]}, {"b": rr.Fixed("int64", key="a")})


def test_a_key_in_both_the_context_and_the_lists(path, tmp_path, cli):
    record = example(a=7, a_list=8) + feature_lists(a=[[1.0], [2.0]])
    dataset, expected = rr.Dataset(save(path, record)), {"a": [7], "a_list": [8], "a_list_list": [[1, 2]]}
    assert as_lists(dataset.read()) == as_lists(rr.parse([record])) == expected
    assert as_lists(rr.Dataset(path, columns=["a_list_list"]).steps().read()) == {"a_list_list": [1, 2]}
    [copied] = rr.Dataset(rr.write(tmp_path / "copy", dataset)).records()
    assert rr.SequenceExample.FromString(copied) == rr.SequenceExample.FromString(record)
    suggested = {
        key: eval(code, {"rr": rr})
        for key, code in json.loads(cli("inspect", "--json", path).out)["schema"].items()
    }
    assert as_lists(rr.Dataset(path, suggested).read()) == expected
    assert rr.Dataset(path, overrides={"a": rr.Steps(rr.Fixed("float32"))})[0]["a"].tolist() == [1, 2]


def test_a_real_file_with_a_shared_key(tf):
    if not (path := CORPUS.parent / "cases/files/context_and_list_share_a_key.tfrecord.gz").exists():
        unavailable(path.name)
    dataset = rr.Dataset(path)
    [(name, key)] = [(name, spec.key) for name, spec in dataset.schema.items() if spec.key]
    for row, record in zip(dataset, dataset.records(), strict=True):
        theirs = tf.train.SequenceExample.FromString(record)
        features = [theirs.context.feature[key], *theirs.feature_lists.feature_list[key].feature]
        lists = [list(getattr(each, each.WhichOneof("kind")).value) for each in features]
        assert [np.ravel(each).tolist() for each in [row[key], *row[name]]] == lists


PAYLOADS = [b"\xff" * number for number in range(40)]


@pytest.mark.parametrize("name", ["plain", "packed.gz"])
def test_payloads_go_through_every_loader_and_view(name, tmp_path):
    dataset = rr.Dataset(rr.write(tmp_path / name, PAYLOADS), schema := {"record": rr.Payload()})
    assert repr(rr.Payload()) == "Payload()" and pickle.loads(pickle.dumps(dataset)).schema == schema
    assert dataset.read()["record"].tolist() == PAYLOADS == [row["record"] for row in dataset]
    assert dataset[3] == {"record": PAYLOADS[3]} and rr.parse(PAYLOADS, schema)["record"].tolist() == PAYLOADS
    for shuffle in (True, "blocks"):
        loaders = (
            dataset.batches(3, shuffle=shuffle, rank=rank, world_size=2, remainder="keep") for rank in (0, 1)
        )
        assert sorted(each for loader in loaders for batch in loader for each in batch["record"]) == PAYLOADS
    short = dataset.filter(lambda batch: batch["record"] < b"\xff" * 2)
    assert rr.mix([short, short]).read()["record"].tolist() == [b"", b"", b"\xff", b"\xff"]
    assert peer("pyarrow").table(dataset)["record"].to_pylist() == PAYLOADS
    copies = [(dataset,), (dataset.batches(7),), (dataset.read(), schema), (list(dataset), schema)]
    for number, arguments in enumerate(copies):
        assert list(rr.Dataset(rr.write(tmp_path / str(number), *arguments)).records()) == PAYLOADS


def test_a_payload_beside_features(path):
    records = [example(id=number) + feature_lists(step=[[1], [2]]) for number in range(3)]
    dataset = rr.Dataset(save(path, *records), overrides={"all": rr.Payload()})
    assert as_lists(dataset.read()) == {"all": records, "id": [0, 1, 2], "step": [[1, 2]] * 3}
    assert dataset.steps().read()["all"].tolist() == [record for record in records for _ in range(2)]
    with pytest.raises(rr.CorruptRecordError):
        path.write_bytes(path.read_bytes()[:-1] + b"?")
        rr.Dataset(path, {"all": rr.Payload()}).read()
