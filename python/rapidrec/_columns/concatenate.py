"""Joins batches or columns."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .. import _native
from .array_list import ArrayList
from .bytes_array import BytesArray
from .nested import Masked, Ragged, splits_of


def concatenate(parts: Iterable[Any]) -> Any:
    """Joins batches that have the same keys, or columns of one kind, row after row.

    Args:
        parts: One or more dicts of columns, arrays, `BytesArray`s, `Ragged`s, `Masked`s or lists of arrays.
    """
    if isinstance(parts, Mapping | BytesArray | Ragged | Masked):
        raise TypeError(f"expected a list of batches or columns, not one {type(parts).__name__}")
    if not (listed := list(iter(parts))):
        raise ValueError("there is nothing to concatenate")
    return _joined(listed, "the parts")


def _joined(parts: list[Any], what: str) -> Any:
    kinds = [_kind_of(part) for part in parts]
    for number, kind in enumerate(kinds):
        if kind is None:
            raise TypeError(
                f"{what} must be batches or columns, but number {number} is {type(parts[number]).__name__}"
            )
        if kind != kinds[0]:
            raise ValueError(
                f"{what} must be of one kind, but number 0 is {kinds[0]} and number {number} is {kind}"
            )
    first = parts[0]
    if isinstance(first, Mapping):
        return {key: _joined([part[key] for part in parts], f"the columns {key!r}") for key in first}
    if isinstance(first, BytesArray):
        strings = _native.Strings.join([part._flat() for part in parts])
        return BytesArray._of(strings, (sum(map(len, parts)), *first.shape[1:]))
    if isinstance(first, Ragged):
        splits = splits_of(np.concatenate([part.lengths for part in parts]))
        return Ragged._of(
            _joined([part.values for part in parts], f"the values of {what}"), splits, first._is_steps
        )
    if isinstance(first, Masked):
        values, present = (
            _joined([part.values for part in parts], f"the values of {what}"),
            [part.present for part in parts],
        )
        return Masked._of(values, np.concatenate(present), any(part._keeps_key for part in parts))
    return (
        ArrayList(array for part in parts for array in part)
        if isinstance(first, list)
        else np.concatenate(parts)
    )


def _kind_of(part: Any) -> str | None:
    """Parts can be joined if this is the same. Arrays of other dtypes are not, since values could change."""
    if isinstance(part, Mapping):
        return f"a batch of {sorted(part)}"
    if isinstance(part, np.ndarray) and part.ndim:
        return f"an array of {part.dtype} with rows of the shape {part.shape[1:]}"
    if isinstance(part, BytesArray):
        return f"a BytesArray with rows of the shape {part.shape[1:]}"
    if isinstance(part, ArrayList):
        return "a list of arrays"
    return f"a {type(part).__name__}" if isinstance(part, Ragged | Masked) else None
