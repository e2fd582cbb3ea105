"""Threads write ranges of rows and whole shards side by side, and the bytes are those of writing in order."""

import os
from pathlib import Path

import numpy as np
import pytest

import rapidrec as rr
from rapidrec._write import output


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(output, "_SLICE_BYTES_PER_THREAD", 1 << 20)


def uneven_columns(rng, rows):
    """A few long rows make some ranges finish well after the ones that follow them."""
    lengths = np.where(rng.random(rows) < 0.002, 400_000, rng.integers(0, 2000, rows))
    return {"id": np.arange(rows), "blob": [rng.bytes(length) for length in lengths]}


def contents(paths):
    return [Path(path).read_bytes() for path in paths]


@pytest.mark.parametrize("seed", range(12))
def test_columns_give_the_bytes_that_rows_give(tmp_path, seed):
    rng = np.random.default_rng(seed)
    columns = uneven_columns(rng, rng.choice([3, 5000, 9000]))
    rows = [{"id": id, "blob": blob} for id, blob in zip(*columns.values(), strict=True)]
    options = {"shards": rng.choice([None, 1, 2, 5, 19]), "overwrite": True}
    expected = contents(rr.write(tmp_path / "rows", rows, threads=1, **options))
    for threads in (1, 2, 3, 20):
        assert contents(rr.write(tmp_path / "columns", columns, threads=threads, **options)) == expected


def test_compressed_shards_do_not_depend_on_threads(path):
    columns = uneven_columns(np.random.default_rng(0), 5000)
    options = {"shards": 3, "compression": "gzip", "overwrite": True}
    one, many = (contents(rr.write(path, columns, threads=threads, **options)) for threads in (1, 4))
    assert one == many


def test_an_array_may_change_as_soon_as_its_batch_is_written(path):
    values = np.empty((1500, 1000), "f4")
    with rr.Writer(path) as writer:
        for number in range(0, 8, 2):
            values[::-1] = number
            writer.write_batch({"x": values})
            values[::-1] = -1
            writer.write({"x": np.full(1000, number + 1, "f4")})
    expected = np.repeat(np.arange(8), [1500, 1] * 4)
    assert (rr.Dataset(path).read()["x"] == expected[:, None]).all()


@pytest.mark.parametrize("bad_rows", [[33_333], [13_000, 13_400, 26_700]])
def test_the_first_bad_row_of_any_shard_is_named_and_nothing_is_left(path, bad_rows):
    values = np.zeros((40_000, 30), "u8")
    values[bad_rows, 2] = 2**63
    descriptors = len(os.listdir("/dev/fd"))
    with pytest.raises(rr.SchemaError, match=f"row {bad_rows[0]}, column 'x'"):
        rr.write(path, {"x": values}, shards=3, threads=4)
    assert not list(path.parent.iterdir())
    assert len(os.listdir("/dev/fd")) <= descriptors
