"""Lowers a column: checks it against its spec, and converts it to flat arrays for the native encoder."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._columns import Array, BytesArray, Column, Masked, Ragged
from .._columns.convert import BadValue, check_int64, raise_if_any, reindex_errors
from .._schema.fields import Field
from .._schema.specs import STRING_DTYPES
from .narrowing import Narrowing

_MISSING = "the value is missing. To allow that, give the spec a default or wrap it in Nullable."


class Lowered(NamedTuple):
    """One column as flat arrays. A layer (splits or presence) is None if the column does not have it."""

    key: str
    kind: str | None
    """ "int64", "float32", "bytes", or None if there are no values to infer the kind from."""
    values: Any
    width: int
    """The number of values in one entry."""
    item_splits: Array | None
    """Where each Feature's entries start. With None, each Feature has one entry."""
    presence: Array | None
    step_splits: Array | None
    list_presence: Array | None
    keep_key: bool
    """Whether a missing Feature is written with no kind, instead of being left out."""


def stored_kind(dtype: str) -> str:
    return "bytes" if dtype in STRING_DTYPES else "float32" if dtype.startswith("float") else "int64"


def lower(key: str, column: Column, field: Field | None, narrowing: Narrowing) -> Lowered:
    keep_key = isinstance(column, Masked) and column._keeps_key
    presence, column = _unmask(column)
    list_presence = step_splits = None
    if field.steps if field else isinstance(column, Ragged) and column._holds_steps():
        if field and field.steps == "fail" and presence is not None:
            raise_if_any(presence == 0, None, _MISSING)
        list_presence, (step_splits, column) = presence, _split_steps(column)
        presence, column = _unmask(column)

    with reindex_errors(step_splits):
        item_splits, values = _flatten(column)
        width = math.prod(values.shape[1:])
        if field:
            _check_counts(field, len(column), width, item_splits, presence, step_splits, list_presence)
        with reindex_errors(item_splits):
            if presence is not None and item_splits is None and isinstance(values, np.ndarray):
                values = values.copy()
                values[presence == 0] = 0
            kind, flat = _stored_values(values, field and field.dtype, partial(narrowing.check, key))
    splits = [None if level is None else _for_native(level, np.int64) for level in (item_splits, step_splits)]
    return Lowered(key, kind, flat, width, splits[0], presence, splits[1], list_presence, keep_key)


def _for_native(array: Array, dtype: type) -> Array:
    """`array`, contiguous and aligned so that the native code can borrow it. It is copied only if needed."""
    return np.require(np.asarray(array), dtype, ["C", "A"])


def _unmask(column: Column) -> tuple[Array | None, Any]:
    if isinstance(column, Masked):
        return np.ascontiguousarray(column.present).view(np.uint8), column.values
    return None, column


def _split_steps(column: Any) -> tuple[Array, Column]:
    if isinstance(column, Ragged):
        return column.row_splits, column.values
    if len(column.shape) < 2:
        raise BadValue(0, "Steps needs a list of steps in each row, not a single value.")
    rows, steps, *rest = column.shape
    shape = (rows * steps, *rest)
    flat = BytesArray._of(column._flat(), shape) if isinstance(column, BytesArray) else column.reshape(shape)
    return np.arange(rows + 1, dtype=np.int64) * steps, flat


def _flatten(column: Any) -> tuple[Array | None, Array | BytesArray]:
    """Merges each row's nested lists into one list. They must be rectangular."""
    if isinstance(column, Masked):
        raise_if_any(
            ~column.present, None, "a list holds a missing value. Only a step of Steps may be missing."
        )
        return _flatten(column.values)
    if not isinstance(column, Ragged):
        return None, column
    outer = column.row_splits
    with reindex_errors(outer):
        inner, values = _flatten(column.values)
        if inner is None:
            return outer, values
        lengths = np.diff(inner)
        first_of_row = np.repeat(outer[:-1], np.diff(outer))
        problem = "its inner lists differ in length. Describe it as Steps(VarLen(dtype)) in the schema."
        raise_if_any(lengths != lengths[first_of_row], None, problem)
    return inner[outer], values


def _check_counts(
    field: Field,
    features: int,
    width: int,
    item_splits: Array | None,
    presence: Array | None,
    step_splits: Array | None,
    list_presence: Array | None,
) -> None:
    written = np.ones(features, dtype=bool)
    if step_splits is not None and list_presence is not None:
        written = np.repeat(list_presence != 0, np.diff(step_splits))
    if presence is not None:
        if field.absence == "fail":
            raise_if_any(written & (presence == 0), None, _MISSING)
        written &= presence != 0
    counts = np.full(features, width) if item_splits is None else np.diff(item_splits) * width
    size = field.item_size
    wrong = written & (counts != size if field.arity == "exactly" else counts % size != 0)
    if wrong.any():
        expected = size if field.arity == "exactly" else f"a multiple of {size}"
        raise BadValue(wrong.argmax(), f"expected {expected} values, found {counts[wrong.argmax()]}.")


def _stored_values(
    values: Array | BytesArray, dtype: str | None, check_narrowing: Callable[[Array], None]
) -> tuple[str | None, Any]:
    if 0 in values.shape and (dtype or getattr(values, "dtype", None) == np.dtype(object)):
        return dtype and stored_kind(dtype), no_values(dtype and stored_kind(dtype))
    if dtype and (dtype in STRING_DTYPES) != isinstance(values, BytesArray):
        found = "text or bytes" if isinstance(values, BytesArray) else "numbers"
        raise BadValue(0, f"the schema says {dtype}, but the values are {found}.")
    if isinstance(values, BytesArray):
        strings = values._flat()
        if dtype == "str" and (index := strings.first_not_utf8()) is not None:
            raise BadValue(
                index // math.prod(values.shape[1:]), "the value is not UTF-8. Use the dtype 'bytes'."
            )
        return "bytes", strings
    if stored_kind(dtype or values.dtype.name) == "int64":
        return "int64", _integers(values, dtype)
    with np.errstate(over="ignore"):
        singles = _for_native(values, np.float32)
    if values.dtype.itemsize > 4:
        raise_if_any(
            np.isinf(singles) & np.isfinite(values), values, "is beyond float32. Use Raw('float64')."
        )
    if dtype in (None, "float64") and not np.can_cast(values.dtype, np.float32):
        check_narrowing(values)
    if dtype == "float16" and values.dtype != np.float16:
        with np.errstate(over="ignore"):
            overflows = np.isinf(singles.astype(np.float16)) & np.isfinite(singles)
        raise_if_any(overflows, values, "does not fit float16, which the schema asks for.")
    return "float32", singles


def _integers(values: Array, dtype: str | None) -> Array:
    check_int64(values)
    if dtype and not np.can_cast(values.dtype, dtype):
        low, high = integer_range(dtype)
        if values.dtype.kind == "f":
            # Compared as floats, where `high` itself may round up.
            doubles = values.astype(np.float64)
            fits = (doubles >= low) & (doubles < float(high + 1)) & (doubles == np.trunc(doubles))
        else:
            integers = values.astype(np.int64, copy=False)
            fits = (integers >= low) & (integers <= high)
        raise_if_any(~fits, values, f"does not fit {dtype}, which the schema asks for.")
    return _for_native(values, np.int64)


def integer_range(dtype: str) -> tuple[int, int]:
    """The values of `dtype` that an int64 list can hold."""
    return (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), min(int(np.iinfo(dtype).max), 2**63 - 1))


def no_values(kind: str | None) -> Any:
    return BytesArray()._flat() if kind == "bytes" else np.empty(0, dtype=kind)
