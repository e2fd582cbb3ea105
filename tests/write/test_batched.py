"""Iterables of batches, and the one rule for narrowing."""

import warnings

import numpy as np
import pytest

import rapidrec as rr
from conftest import peer

BATCHES = [{"id": np.arange(start, start + 4), "x": np.ones((4, 2), "float32")} for start in (0, 4, 8)]


@pytest.mark.parametrize("shards", [None, 2])
def test_batched(path, shards):
    rr.write(path, iter(BATCHES), batched=True, shards=shards)
    assert sorted(rr.Dataset(path).read()["id"].tolist()) == list(range(12))


@pytest.mark.parametrize(
    "make", ["pandas.DataFrame", "polars.DataFrame", "pyarrow.table", "pyarrow.record_batch"]
)
def test_tables_are_always_batches(path, make):
    module, name = make.split(".")
    rr.write(path, [getattr(peer(module), name)({"id": batch["id"]}) for batch in BATCHES])
    assert rr.Dataset(path).read()["id"].tolist() == list(range(12))


@pytest.mark.parametrize("row", [BATCHES[0], {"label": [1, 2]}, {"a": [1, 2], "b": ["x", "y"]}])
def test_a_row_that_is_plainly_a_batch(path, row):
    with pytest.warns(UserWarning, match="batched=True"):
        rr.write(path, [row] * 3)
    assert len(rr.Dataset(path)) == 3
    rr.write(path, [row], batched=False, overwrite=True)


@pytest.mark.parametrize(
    "row", [{"input_ids": [1, 2], "mask": [1, 1]}, {"id": 1, "x": [1.0, 2.0]}, {"x": np.ones(3)}]
)
def test_ordinary_rows_get_no_warning(path, row):
    rr.write(path, [row])
    assert len(rr.Dataset(path)) == 1


def test_a_generator_may_reuse_its_array(path):
    def rows(array):
        for number in range(3):
            array[:] = number
            yield {"x": array}

    rr.write(path, rows(np.zeros(2, int)))
    assert rr.Dataset(path).read()["x"].tolist() == [[0, 0], [1, 1], [2, 2]]


def test_a_warning_comes_exactly_when_the_printed_digits_change(path, recwarn):
    warnings.simplefilter("always")
    rng = np.random.default_rng(0)
    for _ in range(500):
        value = float(f"{rng.integers(10 ** rng.integers(1, 10))}e{rng.integers(-12, 4)}")
        single = np.float32(value)
        is_kept = float(single) == value or (value < 2**24 and float(str(single)) == value)
        for data in ({"x": np.array([0.5, value])}, [{"x": 0.5}, {"x": value}]):
            recwarn.clear()
            rr.write(path, data, overwrite=True) if isinstance(data, list) else rr.serialize(data)
            assert len(recwarn) == (not is_kept), value


def test_every_changed_column_is_named(path):
    row = {"price": 1234567.89, "fine": 0.1, "at": 1704164645.123}
    for data in ([row, row], {key: [value] for key, value in row.items()}):
        with pytest.warns(UserWarning) as caught:
            rr.write(path, data, overwrite=True)
        text = " ".join(str(each.message) for each in caught)
        assert "'price'" in text and "'at'" in text and "'fine'" not in text and text.count("1234567.89") == 1
