"""Pipes and open files are read once, in order."""

import gzip
import io
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

import rapidrec as rr
from support import ids, until_error

SCHEMA = {"id": rr.Fixed("int64")}


def stored(tmp_path, name="data", count=30_000):
    [path] = rr.write(
        tmp_path / name, {"id": np.arange(count), "filler": [bytes(900)] * count}, overwrite=True
    )
    with open(path, "rb") as file:
        return file.read()


@pytest.mark.parametrize("schema", [None, SCHEMA])
@pytest.mark.parametrize("name", ["data", "data.gz", "data.zst"])
def test_a_named_pipe(name, schema, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[stored(tmp_path, name)], daemon=True).start()
    dataset = rr.Dataset(pipe, schema)
    assert ids(dataset.batches(1000)) == list(range(30_000))
    with pytest.raises(rr.Error, match=f"{pipe} is a pipe.*a second pass"):
        dataset.read()


def test_an_open_file_is_read_from_where_it_is(tmp_path):
    content = stored(tmp_path, count=5)
    (file := io.BytesIO(b"title" + content)).seek(5)
    assert [row["id"] for row in list(rr.Dataset(file))] == [0, 1, 2, 3, 4] and not file.closed
    with gzip.open(io.BytesIO(gzip.compress(content))) as file:
        assert rr.Dataset(file).to_pandas()["id"].tolist() == [0, 1, 2, 3, 4]
    assert list(rr.Dataset(io.BytesIO()).records()) == []
    paths = rr.write(tmp_path / "copy", rr.Dataset(io.BytesIO(content)), shards=2)
    assert sorted(rr.Dataset(paths).read()["id"]) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "use",
    [
        len,
        pickle.dumps,
        lambda dataset: dataset[0],
        lambda dataset: dataset.take([0]),
        lambda dataset: dataset.select([0]),
        lambda dataset: dataset.filter(lambda batch: batch["id"] > 0),
        lambda dataset: dataset.pack("id", 2),
        lambda dataset: dataset.steps(keys="id"),
        lambda dataset: rr.mix([dataset]),
        lambda dataset: dataset.save_index("never.index"),
        lambda dataset: dataset.batches(1, shuffle=True),
        lambda dataset: dataset.batches(1, bucket_by="id"),
        lambda dataset: dataset.batches(1, rank=0, world_size=2, remainder="keep"),
        lambda dataset: dataset.batches(1).state_dict(),
        lambda dataset: len(dataset.batches(1)),
        lambda dataset: rr.map_files(dict, dataset, "never"),
    ],
)
def test_what_needs_more_than_one_pass_says_so_and_uses_nothing_up(use, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dataset = rr.Dataset(io.BytesIO(stored(tmp_path, count=3)), SCHEMA)
    with pytest.raises(rr.Error, match="read only once and in order"):
        use(dataset)
    assert ids(dataset.batches(2, progress=True)) == [0, 1, 2]


def test_a_failure_is_not_taken_for_the_end(tmp_path):
    content = stored(tmp_path, count=10)

    class Failing(io.BytesIO):
        def read(self, size):
            return super().read(size) or 1 / 0

    for source, message in [(Failing(content), "ZeroDivisionError"), (io.BytesIO(content[:-9]), "truncated")]:
        assert message in str(until_error(rr.Dataset(source, SCHEMA))[1])
    with pytest.raises(rr.Error, match="ZeroDivisionError"):
        rr.Dataset(Failing(content), SCHEMA, on_corrupt="skip").read()


def test_a_long_pipe_is_not_read_ahead_without_end(tmp_path):
    piece, given = stored(tmp_path, count=1000), []

    class Endless:
        def read(self, size):
            given.append(len(piece))
            return piece

    batches = iter(rr.Dataset(Endless(), threads=2).batches(1000))
    for _ in range(300):
        assert next(batches)["id"][-1] == 999
    assert len(given) < 450


@pytest.mark.slow
def test_standard_input(tmp_path):
    content, command = stored(tmp_path, "data.gz", 3), [sys.executable, "-m", "rapidrec"]
    for arguments, expected in [
        (["count", "-"], "3\n"),
        (["verify", "-"], "OK: 3 sound records"),
        (["inspect", "-"], "'id': rr.Fixed('int64')"),
        (["convert", "-", tmp_path / "out.csv"], "Wrote 3 records"),
        (["reshard", "-", tmp_path / "out", "--shards", "2", "--shuffle"], "Wrote 3 records"),
    ]:
        assert expected in subprocess.check_output([*command, *arguments], input=content, timeout=60).decode()
    # The pipe stays open, so the program exits while its thread is waiting for more.
    code = "import rapidrec, sys; print(rapidrec.infer_schema(sys.stdin.buffer, 1))"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdin.write(stored(tmp_path, count=50))
        process.stdin.flush()
        assert process.wait(60) == 0 and b"'id'" in process.stdout.read()


def test_an_empty_pipe_is_like_an_empty_file():
    assert rr.Dataset(io.BytesIO()).read() == {}


def test_an_open_file_that_cannot_be_a_source(path):
    rr.write(path, [b"\xff" * 10])
    with pytest.raises(TypeError, match="only source"):
        rr.Dataset([io.BytesIO(), path])
    with open(path, encoding="utf-8") as text, pytest.raises(TypeError, match="'rb'"):
        rr.Dataset(text)
