"""What all columns have in common."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
# The values are `Any` because only the caller knows the column type of each key.
Batch: TypeAlias = dict[str, Any]


class BaseColumn:
    __slots__: tuple[str, ...] = ()

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, key: Any) -> Any:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        try:
            rows = repr(self[:5].tolist())[1:-1]
        except (TypeError, AttributeError, IndexError):
            # JAX puts tracers and placeholders in place of the arrays, and prints them in its errors.
            fields = (
                f"{name}={getattr(self, name)!r}" for name in self.__slots__ if not name.startswith("_")
            )
            return f"{type(self).__name__}({', '.join(fields)})"
        more = f", ... {len(self)} rows" if len(self) > 5 else ""
        return f"{type(self).__name__}([{rows if len(rows) <= 200 else rows[:200] + ' ...'}{more}])"


def is_scalar_index(key: Any) -> bool:
    return isinstance(key, int | np.integer) and not isinstance(key, bool)


def row_number(index: Any, length: int) -> int:
    if not -length <= index < length:
        raise IndexError(f"row {index} is out of range for {length} rows")
    return int(index) % length


def row_numbers(key: Any, length: int) -> Array:
    """The int64 rows that a slice, an array of indices or a boolean mask selects."""
    if isinstance(key, slice):
        return np.arange(*key.indices(length), dtype=np.int64)
    if isinstance(key, tuple):
        raise IndexError("only rows can be selected: write column[i][j], or pass a list of rows")
    rows = np.asarray(key)
    if rows.dtype == np.bool_:
        if rows.shape != (length,):
            raise IndexError(f"a mask for {length} rows must have the shape ({length},), not {rows.shape}")
        return np.flatnonzero(rows).astype(np.int64, copy=False)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise IndexError("rows are selected by an integer, a slice, a list of integers or a boolean mask")
    if rows.size:
        row_number(rows.min(), length)
        row_number(rows.max(), length)
    rows = rows.astype(np.int64)
    rows[rows < 0] += length
    return rows
