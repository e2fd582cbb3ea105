"""A conversion never turns a value into another without a word."""

import numpy as np
import pytest

import rapidrec as rr
from support import example

HALF = {"a": rr.VarLen("float16")}
GRID = np.ma.masked_equal(np.array([[1, 9], [3, 4]], "uint8"), 9)


@pytest.mark.parametrize("value", [65520.0, -70000.0, 70000])
def test_reading_a_value_too_large_for_float16_raises(value):
    with pytest.raises(rr.SchemaError, match=r"float16 cannot hold the value -?\d+"):
        rr.parse([example(a=value)], HALF)


def test_float16_keeps_its_largest_value_and_infinities():
    values = [65519.0, np.inf, -np.inf]
    assert rr.parse(rr.serialize({"a": [values]}, HALF), HALF)["a"].tolist() == [[65504, np.inf, -np.inf]]


@pytest.mark.parametrize("value", [[65520.0], np.float32([-70000]), [70000]], ids=repr)
def test_writing_a_value_too_large_for_float16_raises(value, path):
    with pytest.raises(rr.SchemaError, match="does not fit float16"):
        rr.serialize({"a": [value]}, HALF)
    # The first row makes the rule by which later rows are encoded natively.
    with pytest.raises(rr.SchemaError, match=r"row 1.*does not fit float16"):
        rr.write(path, [{"a": [1.0]}, {"a": value}], HALF)


@pytest.mark.parametrize(
    "make",
    [
        lambda: rr.Fixed("float16", default=1e5),
        lambda: rr.Fixed("float32", default=-1e39),
        lambda: rr.VarLen("float16", pad_to=3, fill=70000),
        lambda: rr.Raw("complex64", 1, default=1e39j),
    ],
)
def test_a_default_that_would_become_infinite_is_refused(make):
    with pytest.raises(ValueError, match="cannot hold"):
        make()


@pytest.mark.parametrize(
    "spec", [rr.Raw("uint8", (2, 2)), rr.Tensor("uint8"), rr.Image(channels=1)], ids=repr
)
@pytest.mark.parametrize(
    "value", [GRID, list(GRID), [list(row) for row in GRID]], ids=["array", "rows", "items"]
)
def test_a_mask_is_not_dropped(spec, value, path):
    for data, schema in (([{"a": value}], spec), ({"a": [value]}, spec), ([{"a": [value]}], rr.Steps(spec))):
        with pytest.raises(rr.SchemaError, match="mask"):
            rr.write(path, data, {"a": schema})


def test_an_array_with_nothing_masked_is_stored():
    schema = {"a": rr.Raw("uint8", 2)}
    assert rr.parse(rr.serialize({"a": [GRID[1]]}, schema), schema)["a"].tolist() == [[3, 4]]


def test_times_that_do_not_fit_microseconds():
    with pytest.warns(UserWarning, match="finer digits are lost"):
        rr.serialize({"a": np.array([1500, "NaT"], "datetime64[ns]")})
    with pytest.raises(rr.SchemaError, match="beyond the range"):
        rr.serialize({"a": np.array([2**62], "datetime64[s]")})
    exact = rr.serialize({"a": np.array([2000, "NaT"], "datetime64[ns]")})
    assert rr.parse(exact)["a"].tolist() == [2, None]
