"""Turns a batch into rows."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .base import Batch
from .bytes_array import BytesArray
from .nested import Masked, Ragged


def rows_of(batch: Batch, count: int) -> Iterator[dict[str, Any]]:
    """Each row has its own memory, so that keeping one row does not keep the whole batch."""
    columns = batch.values() if count == 1 else map(_own_rows, batch.values())
    for values in zip(*columns, strict=True) if batch else [()] * count:
        yield dict(zip(batch, values, strict=True))


def _own_rows(column: Any) -> Iterable[Any]:
    if isinstance(column, np.ndarray):
        return column if column.ndim == 1 else map(np.ndarray.copy, column)
    return column if isinstance(column, BytesArray) and len(column.shape) == 1 else map(_copy, column)


def _copy(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, BytesArray):
        return value._copy()
    if isinstance(value, Ragged):
        return Ragged._of(_copy(value.values), value.row_splits, value._is_steps)
    if isinstance(value, Masked):
        return Masked._of(_copy(value.values), value.present.copy(), value._keeps_key)
    return type(value)(map(_copy, value)) if isinstance(value, list) else value
