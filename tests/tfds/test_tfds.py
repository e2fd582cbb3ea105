"""Folders that TFDS prepared, against what TFDS reads from them."""

import hashlib
import io
import json
import pickle
import shutil
import zlib

import numpy as np
import pytest

import rapidrec as rr
from conftest import CORPUS, peer, unavailable
from rapidrec import tfds
from support import as_lists, example, python, save


@pytest.fixture
def prepared():
    if not (CORPUS.parent / "tfds").exists():
        unavailable("the TFDS folders beside the corpus")
    return CORPUS.parent / "tfds"


def leaves(expected, row, prefix="", step=None):
    """Pairs each of TFDS's values with ours."""
    for name, value in expected.items():
        if isinstance(value, list):
            assert len(row[f"{prefix}{name}/action"]) == len(value)
            for number, inner in enumerate(value):
                yield from leaves(inner, row, f"{prefix}{name}/", number)
        elif "dtype" in value:
            yield prefix + name, value, row[prefix + name] if step is None else row[prefix + name][step]
        else:
            yield from leaves(value, row, f"{prefix}{name}/", step)


@pytest.mark.parametrize(
    ("name", "split"), [("toy_mixed", "train"), ("toy_mixed", "test"), ("toy_episodes", "train")]
)
def test_values_are_those_of_tfds(name, split, prepared):
    dataset = pickle.loads(pickle.dumps(tfds.load(prepared / name, split)))
    rows = json.loads((prepared / name / "expected.json").read_text())[split]
    for row, expected in zip(dataset, rows, strict=True):
        pairs = list(leaves(expected, row))
        assert {key for key, _, _ in pairs} == row.keys()
        for key, theirs, ours in pairs:
            if theirs.get("ragged"):
                assert ours.tolist() == theirs["values"], key
            elif theirs["dtype"] == "string":
                assert [value.decode() for value in np.asarray(ours, dtype=object).flat] == theirs[
                    "values"
                ], key
            else:
                described = [ours.dtype.name, list(ours.shape), hashlib.sha256(ours.tobytes()).hexdigest()]
                assert described == [theirs["dtype"], theirs["shape"], theirs["sha256"]], key


def test_class_names_tables_and_copies(prepared, path):
    dataset = tfds.load(prepared / "toy_mixed", "train+test")
    names = (prepared / "toy_mixed/label.labels.txt").read_text().split()
    assert dataset.class_names == {"label": names, "objects/label": names}
    assert len(dataset.to_pandas()) == 18 and isinstance(dataset.to_arrow()["caption"][0].as_py(), str)
    assert list(tfds.load(prepared / "toy_mixed", "test", columns=["ragged", "id"]).read()) == [
        "ragged",
        "id",
    ]
    # Its float64 features were stored as float32, so narrowing them again changes nothing.
    rr.write(path, dataset)
    assert as_lists(rr.Dataset(path, dataset.schema).read()) == as_lists(dataset.read())


def test_nothing_named_in_the_metadata_is_imported(prepared):
    code = """
        from rapidrec import tfds
        tfds.load(sys.argv[1], "train").read()
        assert not [name for name in sys.modules if name.startswith("tensorflow")]
    """
    python(code, prepared / "toy_mixed")


def test_robot_episodes(corpus):
    dataset = tfds.load(corpus / "octo-models__octo", "train")
    key = "steps/observation/image_0"
    episodes, stored = dataset.read(), rr.Dataset(dataset.files, {key: rr.VarLen("bytes")}).read()[key]
    assert len(episodes[key]) == 25 and np.array_equal(
        episodes[key].lengths, episodes["steps/action"].lengths
    )
    expected = [peer("PIL.Image").open(io.BytesIO(value)) for value in stored.values]
    assert np.abs(episodes[key].values - np.array(expected, dtype=float)).mean() <= 0.5
    with pytest.raises(FileNotFoundError, match="listed, but has no files"):
        tfds.load(corpus / "octo-models__octo", "val")


@pytest.mark.parametrize("lengths", [[], ["1"], ["9999", "0", "1", "1", "1"]])
def test_wrong_shard_lengths_lose_nothing(lengths, prepared, tmp_path):
    folder = shutil.copytree(prepared / "toy_mixed", tmp_path / "toy/1.0.0", copy_function=shutil.copyfile)
    info = json.loads((folder / "dataset_info.json").read_text())
    info["splits"][0]["shardLengths"] = lengths
    (folder / "dataset_info.json").write_text(json.dumps(info))
    assert len(tfds.load(tmp_path, "train").read()["id"]) == 12


def folder_of(tmp_path, features, *records, **info):
    (tmp_path / "features.json").write_text(json.dumps(features))
    (tmp_path / "dataset_info.json").write_text(
        json.dumps({"name": "toy", "splits": [{"name": "train"}]} | info)
    )
    save(tmp_path / "toy-train.tfrecord-00000-of-00001", *records)
    return tmp_path


def only(node):
    return {"featuresDict": {"features": {"a": node}}}


def tensor(dtype, *sizes, **more):
    return {"tensor": {"dtype": dtype, "shape": {"dimensions": list(map(str, sizes))}, **more}}


def sequence(node):
    return {"sequence": {"feature": node, "length": "-1"}}


LENGTHS = "a/ragged_row_lengths_"


@pytest.mark.parametrize(
    ("node", "stored", "expected"),
    [
        (tensor("uint64", 2), {"a": [-1, 1]}, [2**64 - 1, 1]),
        (sequence(tensor("uint64")), {"a": [-1]}, [2**64 - 1]),
        (tensor("int32", optional=True), {}, None),
        (tensor("string", 2), {"a": [b"x", b"y"]}, [b"x", b"y"]),
        (tensor("int32", 2, -1), {"a": [1, 2, 3, 4]}, [[1, 2], [3, 4]]),
        (tensor("uint8", 2, -1, encoding="zlib"), {"a": zlib.compress(b"\1\2")}, [[1], [2]]),
        (sequence(tensor("uint8", -1, encoding="bytes")), {"a": [b"\1\2", b""]}, [[1, 2], []]),
        (
            sequence(tensor("uint8", -1, -1, encoding="bytes")),
            {"a/value": [b"\1\2", b"\3"], "a/shape": [2, 1, 1, 1]},
            [[[1], [2]], [[3]]],
        ),
        (
            sequence(sequence(sequence(tensor("int64")))),
            {"a/ragged_flat_values": [1, 2, 3], LENGTHS + "0": [2, 0, 1], LENGTHS + "1": [1, 0, 2]},
            [[[1], []], [], [[2, 3]]],
        ),
        ({"audio": {"shape": {"dimensions": ["-1"]}, "dtype": "int64"}}, {"a": [1, 2]}, [1, 2]),
        ({"type": "x.Tensor", "content": {"shape": [None, 2], "dtype": "int8"}}, {"a": [1, 2]}, [[1, 2]]),
        ({"type": "x.Tensor", "proto_cls": "y", "content": '{"dtype": "bool", "shape": {}}'}, {"a": 1}, True),
    ],
)
def test_each_way_of_storing(node, stored, expected, tmp_path):
    dataset = tfds.load(folder_of(tmp_path, only(node), *[example(**stored)] * 2), "train")
    assert as_lists(dataset.read()) == {"a": [expected] * 2}


def test_video_and_translation_in_the_oldest_form(tmp_path):
    frames = np.arange(24, dtype="uint8").reshape(2, 2, 2, 3)
    content = {
        "clip": {"type": "x.Video", "content": {"shape": [None, 2, 2, 3]}},
        "text": {"type": "x.Translation", "content": {"languages": ["de", "en"]}},
    }
    row = {"clip": [frames], "text/de": [b"ja"], "text/en": [b"yes"]}
    [record] = rr.serialize(row, {"clip": rr.VarLen(rr.Image())})
    dataset = tfds.load(folder_of(tmp_path, {"type": "x.FeaturesDict", "content": content}, record), "train")
    assert as_lists(dataset.read()) == row | {"clip": [frames.tolist()]}


def test_an_unknown_feature_comes_back_as_stored(tmp_path):
    features = only({"pythonClassName": "os.system.Mesh", "jsonFeature": {"json": "{}"}})
    with pytest.warns(UserWarning, match="'a' is a Mesh"):
        dataset = tfds.load(folder_of(tmp_path, features, example(**{"a/faces": [1, 2], "ab": 3})), "train")
    assert as_lists(dataset.read()) == {"a/faces": [[1, 2]]}


def test_lengths_never_borrow_from_another_record(tmp_path):
    records = [example(**{"a/ragged_flat_values": [1, 2], LENGTHS + "0": [length]}) for length in (1, 3)]
    with pytest.raises(rr.SchemaError, match="do not fit their lengths"):
        tfds.load(folder_of(tmp_path, only(sequence(sequence(tensor("int64")))), *records), "train").read()


@pytest.mark.parametrize(
    ("features", "info", "split", "message"),
    [
        (only(tensor("int8")), {}, "trian", "Did you mean 'train'"),
        (only(tensor("int8")), {"fileFormat": "riegeli"}, "train", "holds riegeli"),
        (only({"sequence": {}}), {}, "train", "not as TFDS writes it"),
    ],
)
def test_refusals(features, info, split, message, tmp_path):
    with pytest.raises((rr.Error, ValueError), match=message):
        tfds.load(folder_of(tmp_path, features, **info), split)


def test_an_override_adds_a_column_under_another_name(tmp_path):
    folder = folder_of(tmp_path, only(tensor("int64")), example(a=7))
    dataset = tfds.load(folder, "train", overrides={"y": rr.Fixed("int64", key="a")})
    assert dataset[0] == {"a": 7, "y": 7}


def test_a_slice_of_damaged_files_warns_that_it_moved(tmp_path):
    folder = folder_of(tmp_path, only(tensor("int64")), *(example(a=a) for a in range(10)))
    [shard] = tmp_path.rglob("*tfrecord*")
    shard.write_bytes((sound := shard.read_bytes())[:14] + b"\xff" + sound[15:])
    with pytest.warns(match="record 0"), pytest.warns(match="another slice"):
        tfds.load(folder, "train[:50%]", on_corrupt="skip")
