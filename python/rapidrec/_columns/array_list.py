"""A column of arrays that differ in shape."""

from __future__ import annotations

import math
from typing import Any

from .base import Array, is_scalar_index, row_numbers


class ArrayList(list[Any]):
    """A list that also takes index arrays and masks, and has `tolist`, as other columns do."""

    __slots__ = ()

    @classmethod
    def cut(cls, values: Array, shapes: list[int]) -> ArrayList:
        """Views of flat `values`. `shapes` holds the rank and then the sizes of each."""
        arrays, start, place = cls(), 0, 0
        while place < len(shapes):
            shape = shapes[place + 1 : place + 1 + shapes[place]]
            end, place = start + math.prod(shape), place + 1 + len(shape)
            arrays.append(values[start:end].reshape(shape))
            start = end
        return arrays

    def __getitem__(self, key: Any) -> Any:
        if is_scalar_index(key):
            return super().__getitem__(key)
        return ArrayList(map(super().__getitem__, row_numbers(key, len(self)).tolist()))

    def tolist(self) -> list[Any]:
        return [array.tolist() for array in self]
