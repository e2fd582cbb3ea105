"""A pass sees one version of its files, or raises."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

import rapidrec as rr
from rapidrec._read import index
from support import example, framed, ids, until_error

ROWS = 8000
SCHEMA = {"id": rr.Fixed("int64")}


def write(path, version, rows=ROWS, **options):
    """The versions have equal records at their ends, so that only a thorough check tells them apart."""
    marks = np.full(rows, version)
    marks[-1] = 0
    return rr.write(path, {"id": marks, "x": np.zeros((rows, 300), "f4")}, overwrite=True, **options)


def started(path, **options):
    order = {"shuffle": options.pop("shuffle", False)}
    batches = iter(rr.Dataset(path, SCHEMA, threads=1, **options).batches(100, prefetch=1, memory=1, **order))
    next(batches)
    return batches


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(("shards", "growth"), [(1, 1), (1, 2), (40, 1), (40, 2)])
@pytest.mark.slow
def test_a_file_that_is_rewritten_in_place_raises(tmp_path, shards, growth, mmap, shuffle):
    old, new = (
        write(tmp_path / "old", 1, shards=shards),
        write(tmp_path / "new", 2, ROWS * growth, shards=shards),
    )
    batches = started(old, mmap=mmap, shuffle=shuffle)
    time.sleep(0.01)
    shutil.copyfile(new[-1], old[-1])
    _, error = until_error(batches)
    assert isinstance(error, rr.Error) and error.path == old[-1]


def test_a_compressed_file_that_is_rewritten_in_place_raises_even_when_skipping(tmp_path):
    noise = np.random.default_rng(0).random((ROWS, 300), "f4")
    [old] = rr.write(tmp_path / "old.gz", {"id": np.arange(ROWS), "x": noise})
    batches = started(old, on_corrupt="skip")
    with open(old, "r+b") as file:
        file.seek(-100, os.SEEK_END)
        file.write(bytes(1000))
    assert "modified in place" in str(until_error(batches)[1])


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("shards", [1, 40])
def test_appending_and_changing_permissions_are_harmless(path, shards, mmap, shuffle):
    paths = write(path, 1, shards=shards)
    batches = started(paths, mmap=mmap, shuffle=shuffle)
    os.chmod(paths[0], 0o600)
    with open(paths[-1], "ab") as file:
        file.write(framed(example(id=2)))
    rest = ids(batches)
    assert len(rest) == ROWS - 100 and 2 not in rest


def test_a_longer_file_with_the_old_last_record_is_not_taken_for_appended(tmp_path):
    [old], [new] = write(tmp_path / "old", 1), write(tmp_path / "new", 2)
    batches, relabelled = started(old, mmap=False), Path(new).read_bytes()
    Path(old).write_bytes(relabelled[:-8000] + Path(old).read_bytes()[-8000:] + framed(example(id=3)))
    assert "modified in place" in str(until_error(batches)[1])


def test_rows_can_be_fetched_from_a_file_that_was_touched(path):
    rr.write(path, {"id": np.arange(10)})
    dataset = rr.Dataset(path, mmap=False)
    assert dataset[1]["id"] == 1
    os.utime(path, (5, 5))
    assert dataset[2]["id"] == 2


def test_a_snapshot_that_spans_a_commit_is_not_one_version(path):
    paths = rr.write(path, {"id": [0, 0]}, shards=2)
    snapshot = rr.Dataset(paths)._plan.files.snapshot()
    assert snapshot.are_one_version()
    rr.write(path, {"id": [1, 1]}, shards=2, overwrite=True)
    assert not snapshot.are_one_version()


def test_a_snapshot_is_taken_again_if_it_spans_a_commit(path, monkeypatch):
    rr.write(path, {"id": [0, 0]}, shards=2)
    dataset, list_files = rr.Dataset(path, SCHEMA), rr._native.Files

    def list_and_overwrite(*arguments):
        monkeypatch.undo()
        snapshot = list_files(*arguments)
        rr.write(path, {"id": [1, 1]}, shards=2, overwrite=True)
        return snapshot

    monkeypatch.setattr(rr._native, "Files", list_and_overwrite)
    assert dataset.read()["id"].tolist() == [1, 1]


def test_a_listing_from_the_middle_of_a_commit_is_taken_again(path, monkeypatch):
    paths, listdir = rr.write(path, {"id": [0, 1]}, shards=2), os.listdir

    def list_first_shard(folder):
        monkeypatch.undo()
        return sorted(listdir(folder))[:1]

    monkeypatch.setattr(os, "listdir", list_first_shard)
    assert rr.Dataset(path.parent).files == paths


def test_an_index_notices_a_copy_that_keeps_size_and_time(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "SLOW_SECONDS", 0)
    [first], [second] = (
        rr.write(tmp_path / "a", [bytes(1008)] * 500),
        rr.write(tmp_path / "b", [bytes(496)] * 1000),
    )
    for each in (first, second):
        os.utime(each, (0, 0))
    assert len(dataset := rr.Dataset(first)) == 500
    time.sleep(0.02)
    shutil.copy2(second, first)
    assert len(rr.Dataset(first)) == len(dataset) == 1000


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize(
    "damage",
    [
        {"cursor": [7, 0, 0]},
        {"cursor": [0, 2**31, 20]},
        {"cursor": [0, -1, 20]},
        {"cursor": [0, 0]},
        {"cursor": "abc"},
        {"records": "20"},
        {"epoch": None},
        {"version": None},
        {"trainer": 5},
    ],
    ids=str,
)
def test_a_damaged_state_is_refused(path, compression, damage):
    rr.write(path, {"id": np.arange(100)}, shards=2, compression=compression)
    loader = rr.Dataset(path).batches(10)
    with pytest.raises((ValueError, TypeError, rr.Error), match=r"state|cursor|must be an integer"):
        loader.load_state_dict(loader.state_dict() | {"records": 20} | damage)
        ids(loader)


def test_a_state_past_the_last_row_is_refused(path):
    rr.write(path, {"id": np.arange(100)})
    loader = rr.Dataset(path).batches(10, shuffle=True)
    with pytest.raises(ValueError, match="counts 101 records"):
        loader.load_state_dict(loader.state_dict() | {"records": 101})
