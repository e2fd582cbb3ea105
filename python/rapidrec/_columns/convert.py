"""Python values and NumPy arrays as columns that can be stored."""

import datetime
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._util.errors import SchemaError
from .base import Array
from .bytes_array import BytesArray
from .nested import Column, Masked, Ragged, splits_of

_MISSING_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_TOO_LARGE = "is beyond int64. Store it as text, or as Raw('uint64')."


class BadValue(Exception):
    """The value at `index` of some level of a column cannot be stored."""

    def __init__(self, index: int, problem: str) -> None:
        self.index, self.problem = int(index), problem


@contextmanager
def beneath(splits: Array | None) -> Iterator[None]:
    """Turns the index of a bad item into that of the list which holds it."""
    try:
        yield
    except BadValue as bad:
        if splits is not None:
            bad.index = max(int(np.searchsorted(splits, bad.index, side="right")) - 1, 0)
        raise


def refuse_any(is_bad: Array, values: Array | None, problem: str) -> None:
    """Raises for the first row in which `is_bad` is true."""
    if is_bad.any():
        place = np.unravel_index(is_bad.argmax(), is_bad.shape)
        raise BadValue(int(place[0]), problem if values is None else f"the value {values[place]} {problem}")


def without_kind(rows: int) -> Array:
    """Rows that hold no values, and so suit any kind."""
    return np.empty((rows, 0), dtype=object)


def as_column(data: Any) -> Column:
    """A column whose innermost values are numbers, a `BytesArray`, or `without_kind`."""
    if isinstance(data, BytesArray):
        return data
    if isinstance(data, Ragged):
        with beneath(data.row_splits):
            return Ragged._of(as_column(data.values), data.row_splits, data._holds_steps())
    if isinstance(data, Masked):
        return with_presence(as_column(data.values), data.present, data._keeps_key)
    if isinstance(data, Sequence):
        return _from_list(list(data))
    if isinstance(data, np.ma.MaskedArray):
        return _from_masked_array(data)
    array = np.asarray(data)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "M":
        return _from_datetimes(array)
    if array.dtype.kind not in "OSUT":
        raise BadValue(
            0, f"the dtype {array.dtype} cannot be stored. Convert it to numbers or text, or use Raw."
        )
    if array.size == 0:
        return without_kind(len(array)) if array.dtype == object else BytesArray(array)
    return _from_list(array.tolist())


def with_presence(column: Column, present: Array, keeps_key: bool = False) -> Column:
    if isinstance(column, Masked):
        column, present = column.values, present & column.present
    return column if present.all() else Masked._of(column, present, keeps_key)


def _from_masked_array(array: Any) -> Column:
    masked = np.ma.getmaskarray(array)
    others = tuple(range(1, masked.ndim))
    missing = np.asarray(masked.any(axis=others))
    refuse_any(missing & ~masked.all(axis=others), None, "only some of the row's values are masked.")
    return with_presence(as_column(array.filled(0) if array.dtype.kind in "iuf" else array.data), ~missing)


def _from_datetimes(array: Array) -> Column:
    missing = np.isnat(array)
    microseconds = np.where(missing, 0, array.astype("datetime64[us]").view(np.int64))
    return _from_masked_array(np.ma.MaskedArray(microseconds, missing))


def _sort_of(value_type: type) -> str | None:
    if value_type.__name__ in _MISSING_TYPES:
        return "missing"
    sorts = (
        ("text or bytes", (str, bytes, bytearray, memoryview)),
        (None, (np.timedelta64,)),
        ("a number", (int, float, np.integer, np.floating, np.bool_)),
        ("a date", (datetime.date, np.datetime64)),
        ("a list", (list, tuple, range, np.ndarray, BytesArray, Ragged, Masked)),
    )
    fallback = (
        "a list" if hasattr(value_type, "__array__") and not issubclass(value_type, np.generic) else None
    )
    return next((sort for sort, types in sorts if issubclass(value_type, types)), fallback)


def _from_list(values: Sequence[Any]) -> Column:
    sorts = {value_type: _sort_of(value_type) for value_type in set(map(type, values))}
    found = set(sorts.values())
    if not found:
        return without_kind(0)
    # Among values that are not numbers, NaN is how pandas says "missing".
    nan_is_missing = "a number" in found and bool(found - {"a number", "missing"})
    if "missing" in found or nan_is_missing:
        present = np.array([_is_present(value, sorts[type(value)], nan_is_missing) for value in values])
        if not present.all():
            return _from_sparse(list(itertools.compress(values, present)), present)
    if "a list" in found:
        return _from_lists([value if sorts[type(value)] == "a list" else [value] for value in values])
    if None in found or len(found) > 1:
        raise _odd_one_out(values, sorts)
    match found.pop():
        case "a number":
            return _from_numbers(values, set(sorts))
        case "a date":
            return _from_datetimes(
                np.array([_as_datetime64(value) for value in values], dtype="datetime64[us]")
            )
    try:
        return BytesArray(values)
    except UnicodeEncodeError as error:
        raise BadValue(
            values.index(error.object), f"the text is not valid Unicode ({error.reason})."
        ) from None


def is_missing(value: Any) -> bool:
    return type(value).__name__ in _MISSING_TYPES


def _is_present(value: Any, sort: str | None, nan_is_missing: bool) -> bool:
    return sort != "missing" and not (nan_is_missing and sort == "a number" and value != value)


def _odd_one_out(values: Sequence[Any], sorts: dict[type, str | None]) -> BadValue:
    first = sorts[type(values[0])]
    index, value = next(pair for pair in enumerate(values) if first is None or sorts[type(pair[1])] != first)
    if sort := sorts[type(value)]:
        return BadValue(index, f"found {sort} after {first}. A key keeps one kind throughout.")
    return BadValue(
        index, f"the type {type(value).__name__} cannot be stored. Convert it to numbers or text."
    )


def _from_sparse(values: list[Any], present: Array) -> Masked:
    with beneath(splits_of(present)):
        return spread(_from_list(values) if values else without_kind(1), present)


def spread(dense: Column, present: Array) -> Masked:
    """Puts the rows of `dense` where `present` is true. Unless it is ragged, it must have a row."""
    places = splits_of(present)
    if isinstance(dense, Masked):
        present[present] = dense.present
        dense = dense.values
    if isinstance(dense, Ragged):
        return Masked._of(Ragged._of(dense.values, dense.row_splits[places], dense._is_steps), present)
    return Masked._of(dense[np.maximum(places[1:] - 1, 0)], present)


def _from_numbers(values: Sequence[Any], types: set[type]) -> Array:
    if not any(issubclass(number_type, float | np.floating) for number_type in types):
        try:
            return np.array(list(map(int, values)) if np.uint64 in types else values, dtype=np.int64)
        except OverflowError:
            index = next(index for index, value in enumerate(values) if not -(2**63) <= int(value) < 2**63)
            raise BadValue(index, f"the value {values[index]} {_TOO_LARGE}") from None
    if any(issubclass(number_type, int | np.integer) for number_type in types):
        for index, value in enumerate(values):
            if isinstance(value, int | np.integer) and abs(int(value)) > 2**53:
                raise BadValue(index, f"the integer {value} would be rounded, because it is among floats.")
    doubles = np.array(values, dtype=np.float64)
    with np.errstate(over="ignore"):
        singles = doubles.astype(np.float32)
    # Python has only one float type, so its values count as float64 only if they need to be.
    return (
        singles if np.float64 not in types and np.array_equal(singles, doubles, equal_nan=True) else doubles
    )


def _as_datetime64(value: Any) -> Any:
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        return np.datetime64((value - _EPOCH) // datetime.timedelta(microseconds=1), "us")
    return value


def _as_array(row: Any) -> Array:
    return np.atleast_1d(row if isinstance(row, np.ma.MaskedArray) else np.asarray(row))


def _from_lists(rows: list[Any]) -> Column:
    plain = (list, tuple, range, BytesArray, Ragged, Masked)
    rows = [row if isinstance(row, plain) else _as_array(row) for row in rows]
    splits = splits_of(list(map(len, rows)))
    forms = {(row.dtype, row.shape[1:]) if type(row) is np.ndarray else None for row in rows}
    with beneath(splits):
        if len(forms) == 1 and None not in forms:
            return Ragged._of(as_column(np.concatenate(rows)), splits)
        return Ragged._of(_from_list(list(itertools.chain.from_iterable(rows))), splits)


def check_int64(array: Array) -> None:
    if array.dtype.kind == "u" and array.itemsize == 8:
        refuse_any(array >= 2**63, array, _TOO_LARGE)


def unique_names(names: Iterable[Any]) -> list[Any]:
    seen: dict[Any, None] = {}
    for name in names:
        if name in seen:
            raise SchemaError(f"the table has two columns named {name!r}. Rename one.", feature=str(name))
        seen[name] = None
    return list(seen)
