"""A column of arrays that differ in shape."""

from __future__ import annotations

import math
from typing import Any

from .base import Array, is_scalar_index, row_numbers


class ArrayList(list[Any]):
    """A list of arrays. Like other columns, it can be indexed by an array or a mask, and has `tolist`."""

    __slots__ = ()

    @classmethod
    def cut(cls, values: Array, shapes: list[int]) -> ArrayList:
        """Cuts flat `values` into views. For each array, `shapes` holds its rank and then its sizes."""
        arrays, start, index = cls(), 0, 0
        while index < len(shapes):
            shape = shapes[index + 1 : index + 1 + shapes[index]]
            end, index = start + math.prod(shape), index + 1 + len(shape)
            arrays.append(values[start:end].reshape(shape))
            start = end
        return arrays

    def __getitem__(self, key: Any) -> Any:
        if is_scalar_index(key):
            return super().__getitem__(key)
        return ArrayList(map(super().__getitem__, row_numbers(key, len(self)).tolist()))

    def tolist(self) -> list[Any]:
        return [array.tolist() for array in self]
