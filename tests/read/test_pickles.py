"""What commit 86741b5 pickled still loads, and its random crops and flips are still drawn.

The files in `data/pickles-v1` were stored by that commit. They must never be made again.
"""

import itertools
import json
import os
import pickle
import shutil
import threading
import zlib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import rapidrec as rr
from conftest import peer
from rapidrec import convert, tfds
from support import DATA, as_lists, ids, python

FOLDER = DATA / "pickles-v1"
LOADERS = json.loads((FOLDER / "loaders.json").read_text())
DRAWS = json.loads((FOLDER / "draws.json").read_text())
AUGMENTED = {"image": rr.Image(4, resize="random_crop", random_flip=True)}


@pytest.fixture(autouse=True)
def in_folder(monkeypatch):
    """The pickles hold relative paths."""
    monkeypatch.chdir(FOLDER)


@pytest.fixture(params=["as stored", "pickled again"])
def load(request):
    def loaded(name):
        value = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
        return value if request.param == "as stored" else pickle.loads(pickle.dumps(value))

    return loaded


def test_datasets_keep_their_arguments(load):
    lazy, given = load("lazy"), load("given")
    assert lazy.schema == {"id": rr.Fixed("int8"), "list": rr.VarLen("int64")}
    assert as_lists(lazy.take([5])) == {"id": [5], "list": [[5, 5]]}
    assert given.read()["id"].dtype == "int32" and ids(given.batches(7)) == list(range(40))
    assert given.files == ["rows-00000-of-00002.gz", "rows-00001-of-00002.gz"]


def test_inferred_and_selected_datasets(load):
    assert load("inferred").schema == rr.infer_schema("rows") and load("inferred")[39]["name"] == b"n39"
    selected = load("selected")
    assert ids([selected.read()]) == [30, 2, 2, 17] and ids([selected.select([3, 0]).read()]) == [17, 30]


def test_a_dataset_remembers_what_it_skipped(load):
    dataset = load("skipping")
    assert [(each.path, each.record) for each in dataset.skipped] == [("damaged", 4)]
    # A second warning of the same range would fail the test.
    assert ids(dataset.batches(4)) == [0, 1, 2, 3, 5, 6, 7, 8, 9]


def test_a_tfds_dataset(load):
    old, new = load("tfds"), tfds.load("toy_mixed", "test")
    assert old.schema == new.schema == load("tfds_schema") and old.class_names == new.class_names != {}
    assert repr(as_lists(old.read())) == repr(as_lists(new.read()))


def test_a_remote_dataset(tmp_path):
    os.utime(shutil.copy("rows-00000-of-00002", tmp_path), (0, 0))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            stored = (FOLDER / "remote.pickle").read_bytes().replace(b":54321", b":%05d" % server.server_port)
            assert ids(pickle.loads(stored).batches(8)) == list(range(20))
        finally:
            server.shutdown()


@pytest.mark.parametrize("name", ["sequential", "shuffled", "buffered", "torch"])
def test_a_loader_keeps_its_position(name, load):
    if name == "torch":
        peer("torch")
    loader = load(f"loader_{name}")
    state = LOADERS[name]["state"]
    # A checkout has other inodes, so to a loader that was pickled during a pass, the files were replaced.
    assert loader.state_dict() | {"data": state["data"]} == state
    loader.set_epoch(0)
    loader.load_state_dict(state)
    batches = list(itertools.islice(loader, 4))
    assert [batch["id"].tolist() for batch in batches] == LOADERS[name]["next"]
    assert type(batches[0]["id"]).__name__ == ("Tensor" if name == "torch" else "ndarray")
    assert ("row" in batches[0]) == (name == "sequential")


def test_a_torch_dataset_keeps_its_epoch(load):
    peer("torch")
    assert [batch["id"].tolist() for batch in load("torch_dataset")] == LOADERS["torch_dataset"]


def test_specs_columns_errors_and_functions(load):
    values = load("values")
    assert values["specs"] == [
        rr.Fixed("float32", (2,), default=[1.0, 2.0]),
        rr.VarLen("bytes", pad_to=3, fill=b"-"),
        rr.Nullable(rr.Steps(rr.VarLen(rr.Raw(">f4", (None, 2), zlib=True)))),
        rr.Tensor("int16", (None, 2)),
        rr.Image((4, 6), 1, "random_crop", random_flip=True, fast=True, format="jpeg"),
    ]
    columns = [[[b"a", b"b"], [b"c", b""]], [[0], [None, 2]], [[1], [2, 3]]]
    assert [column.tolist() for column in values["columns"]] == columns
    assert [(type(error), error.record, error.feature) for error in values["errors"]] == [
        (rr.CorruptRecordError, 4, None),
        (rr.SchemaError, 0, "id"),
    ]
    functions = [rr.write, rr.Writer, rr.serialize, rr.map_files, rr.parse, rr.infer_schema]
    assert values["functions"] == [*functions, convert.to_images]
    assert values["message"].features.feature["a"].int64_list.value == [1]
    assert values["skipped"][0].record == 4 and values["converted"].records == 40


def test_loading_is_the_first_use_of_rapidrec():
    code = """
        import subprocess
        load = "import pickle; print(pickle.load(open('remote.pickle', 'rb')).files[0][:16])"
        subprocess.run([sys.executable, "-c", load], check=True)
    """
    assert python(code).stdout == "http://127.0.0.1\n"


def test_a_newer_pickle_is_refused():
    dataset = rr.Dataset("rows")
    with pytest.raises(ValueError, match="newer rapidrec"):
        dataset.__setstate__(dataset.__getstate__() | {"_pickle_version": 99})


def checksums(images):
    return [zlib.crc32(image.tobytes()) for image in images]


@pytest.mark.parametrize("case", DRAWS["batches"], ids=lambda case: str(list(case.values())[:3]))
def test_draws_through_batches(case):
    dataset = rr.Dataset(case["source"], AUGMENTED)
    loader = (dataset.select(case["selected"]) if case["selected"] else dataset).batches(2, **case["options"])
    for expected in case["epochs"]:
        assert [crc for batch in loader for crc in checksums(batch["image"])] == expected


def test_draws_without_a_loader():
    dataset = rr.Dataset("images", AUGMENTED)
    assert checksums(dataset.read()["image"]) == DRAWS["read"]
    assert checksums(dataset.take([7, 1])["image"]) == DRAWS["take"]
    assert checksums(dataset[row]["image"] for row in range(12)) == DRAWS["getitem"]
    assert checksums(rr.parse(list(dataset.records()), AUGMENTED)["image"]) == DRAWS["parse"]


@pytest.mark.filterwarnings("ignore:.*lost")
def test_pickles_of_version_2():
    stored = pickle.loads((DATA / "pickles-v2/values.pickle").read_bytes())
    assert ids(stored["loader"]) == stored["rest"] and len(stored["damaged"].read()["id"]) == stored["valid"]
    assert sorted(ids(stored["packed"].batches(7, shuffle="blocks"))) == list(range(40))
    assert [each.path for each in stored["damaged"].skipped] == ["damaged"]
