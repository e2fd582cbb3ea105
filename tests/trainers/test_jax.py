import subprocess
import sys

import numpy as np
import pytest

import rapidrec as rr
from conftest import peer
from support import python

COLUMNS = {"ragged": [[1, 2], [], [3], [4]], "masked": [5, None, 7, 8], "nested": [[1], None, [2, 3], []]}


@pytest.fixture
def jax(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    return peer("jax")


@pytest.fixture
def dataset(path):
    rr.write(path, COLUMNS)
    return rr.Dataset(path)


def test_columns_survive_device_put(jax, dataset):
    batch = dataset.read()
    moved = jax.device_put(batch)
    assert isinstance(moved["ragged"], rr.Ragged) and isinstance(moved["ragged"].values, jax.Array)
    assert isinstance(moved["masked"], rr.Masked) and isinstance(moved["masked"].present, jax.Array)
    assert {key: column.tolist() for key, column in jax.device_get(moved).items()} == COLUMNS
    assert {key: len(column) for key, column in moved.items()} == dict.fromkeys(COLUMNS, 4)


def test_jit_takes_and_returns_columns_and_compiles_once(jax, dataset):
    traces = []

    @jax.jit
    def step(batch):
        traces.append(1)
        masked = batch["masked"]
        doubled = jax.tree.map(lambda leaf: leaf, batch["ragged"])
        return jax.numpy.where(masked.present, masked.values, 0).sum() + batch["ragged"].values.sum(), doubled

    results = [step(batch) for batch in rr.Dataset(dataset.files, columns=["ragged", "masked"]).batches(2)]
    assert [int(total) for total, _ in results] == [5 + 3, 15 + 7] and len(traces) == 1
    assert np.asarray(results[1][1].row_splits).tolist() == [0, 1, 2]


def test_jax_is_not_imported_for_those_who_do_not_use_it(jax, dataset, path):
    program = """
        batch = rr.Dataset(sys.argv[1]).read()
        assert "jax" not in sys.modules
        import jax
        print(len(jax.tree.leaves(batch["ragged"])))
    """
    assert python(program, path).stdout == "2\n"


def test_jax_may_be_imported_first(jax, dataset, path):
    program = "import jax, sys, rapidrec; print(len(jax.tree.leaves(rapidrec.Dataset(sys.argv[1]).read())))"
    assert subprocess.check_output([sys.executable, "-c", program, path], text=True) == "7\n"
