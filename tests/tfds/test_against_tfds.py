"""Folders that the real TensorFlow Datasets writes here, against what it reads from them."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rapidrec as rr
import servers
from conftest import peer
from rapidrec import tfds
from support import as_lists

pytestmark = pytest.mark.slow
SPLITS = [
    *(
        "train",
        "all",
        "train[:95%]",
        "train[1%:3%]",
        "train[33.3%:-7%]",
        "test[:50%]",
        "test[50%:]",
        "train[-5:]",
    ),
    *("train[10:20]", "train[:1_0]", "train[:2shard]", "train[3shard]", "train[-1shard]", "train[1:-1shard]"),
    *("test + train[:3]", "train[:10%]+train[5%:15%]+test[1shard]"),
]


@pytest.fixture(scope="module")
def root(isolated, tmp_path_factory):
    peer("array_record")
    folder = tmp_path_factory.mktemp("tfds")
    command = [sys.executable, "-c", "import write_with_tfds", folder, *SPLITS]
    environment = os.environ | {"NO_GCE_CHECK": "true"}
    subprocess.run(command, cwd=Path(__file__).parent, env=environment, check=True, timeout=600)
    return folder


@pytest.fixture(scope="module")
def expected(root):
    return pickle.loads((root / "expected.pickle").read_bytes())


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
@pytest.mark.parametrize("split", SPLITS)
def test_a_split_has_the_records_of_tfds(split, file_format, root, expected):
    dataset = tfds.load(root / file_format, split)
    assert dataset.read()["id"].tolist() == expected[split] and dataset.class_names == {"label": ["a", "b"]}


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_a_sequence_of_fixed_length_is_dense(file_format, root, expected):
    batch = tfds.load(root / file_format, "test").read()
    for key, theirs in expected["batch"]["fixed"].items():
        ours = np.asarray(batch[f"fixed/{key}"])
        assert ours.dtype == theirs.dtype and np.array_equal(ours, theirs), key


@pytest.fixture
def copied(root, tmp_path):
    return shutil.copytree(root / "array_record/toy/1.0.0", tmp_path / "toy")


def change_info(folder, **changes):
    info = folder / "dataset_info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | changes))


@pytest.mark.parametrize("primary", ["parquet", "tfrecord"])
def test_another_format_is_used_if_the_first_cannot_be(primary, copied):
    change_info(copied, fileFormat=primary, alternativeFileFormats=["riegeli", "array_record"])
    assert len(tfds.load(copied, "test")) == 7


def test_a_folder_without_features(copied):
    (copied / "features.json").unlink()
    for name in ("image", "fixed-image"):
        (copied / f"{name}.image.json").write_text('{"encoding_format": "png", "shape": [2, 2, 3]}')
    change_info(
        copied, schema={"feature": [{"name": "fixed/pair", "shape": {"dim": [{"size": "3"}, {"size": "2"}]}}]}
    )
    dataset = tfds.load(copied.parent, "test[1:]")
    row = dataset[0]
    assert (row["id"], row["image"].max(), row["fixed/image"].shape, row["fixed/pair"].shape) == (
        251,
        251,
        (3, 2, 2, 3),
        (3, 2),
    )
    assert dataset.class_names == {"label": ["a", "b"]}


def test_a_url(copied, bucket, s3, expected):
    files = {file.name: file.read_bytes() for file in copied.iterdir()}
    with servers.http_server({f"/toy/{name}": content for name, content in files.items()}) as server:
        dataset = tfds.load(f"{server.url}/toy/", "train[10:20]")
        assert (
            as_lists(dataset.read()) == as_lists(tfds.load(copied, "train[10:20]").read())
            and dataset.class_names
        )
    from rapidrec._storage.target import atomic_file

    for name, content in files.items():
        with atomic_file(f"{bucket}/toy/1.0.0/{name}", False, s3) as draft:
            Path(draft).write_bytes(content)
    dataset = tfds.load(bucket, "all", storage_options=s3)
    assert dataset.read()["id"].tolist() == expected["all"] and dataset.class_names


@pytest.mark.parametrize(
    "changes",
    [
        *({"splits": each} for each in ("train", [1], [{"name": 3}], [{"name": "train", "shardLengths": 4}])),
        *(
            {"splits": [{"name": "train", **each}]}
            for each in ({"filepathTemplate": [1]}, {"numShards": "x"})
        ),
        *({"name": None}, {"fileFormat": 1}, {"alternativeFileFormats": "tfrecord"}),
    ],
    ids=repr,
)
def test_malformed_metadata_is_named(changes, copied):
    change_info(copied, **changes)
    with pytest.raises(rr.Error, match="not as TFDS writes it") as caught:
        tfds.load(copied, "train")
    assert caught.value.path == str(copied / "dataset_info.json")


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff", b"[" * 99_999, b'{"featuresDict": 1}'])
@pytest.mark.parametrize("name", ["features.json", "label.labels.txt"])
def test_other_malformed_files_are_named(name, content, copied):
    (copied / name).write_bytes(content + b"\xff" * name.endswith("txt"))
    with pytest.raises(rr.Error, match=f"{name} is not as TFDS writes it"):
        tfds.load(copied, "train")


@pytest.mark.parametrize(
    "split",
    [
        "train[5]",
        "train[:]",
        "train[1.5:]",
        "train[1%:2shard]",
        "all[:1]",
        "train[:251]",
        "train[:101%]",
        "train[1:2",
    ],
)
def test_a_slice_that_tfds_refuses(split, copied):
    with pytest.raises(ValueError, match=r"not understood|past the 250 records"):
        tfds.load(copied, split)
