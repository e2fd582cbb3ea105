"""Converts batches to PyTorch tensors, which share the memory that the batches were decoded into."""

from typing import Any, NamedTuple

import numpy as np
import torch

from .._columns import ArrayList, BytesArray, Masked, Ragged

_SHAREABLE_DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefdFD"))


class RaggedTensors(NamedTuple):
    """A `Ragged` column: row `i` is `values[row_splits[i]:row_splits[i + 1]]`."""

    values: Any
    row_splits: torch.Tensor


class MaskedTensors(NamedTuple):
    """A `Masked` column: `values` has every row, and `present` says which are real."""

    values: Any
    present: torch.Tensor


def as_tensors(value: Any, pin: bool = False) -> Any:
    """Converts a batch, or whatever a transform made of one. Strings become lists, and times integers."""
    if isinstance(value, dict):
        # This runs on the consumer's thread for every column, so decoded arrays take the shortest path.
        return {
            key: torch.from_numpy(item)
            if type(item) is np.ndarray and item.dtype in _SHAREABLE_DTYPES and item.flags.carray and not pin
            else as_tensors(item, pin)
            for key, item in value.items()
        }
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OSUT":
            return value.tolist()
        if value.dtype.kind == "M":
            return as_tensors(value.view(np.int64), pin)
        if value.dtype.name == "bfloat16":
            return as_tensors(value.view(np.int16), pin).view(torch.bfloat16)
        # A transform may return what PyTorch cannot share, such as a flipped view.
        is_shareable = value.flags.writeable and value.dtype.isnative and min(value.strides, default=0) >= 0
        value = torch.from_numpy(
            value if is_shareable else value.astype(value.dtype.newbyteorder("="), order="C")
        )
    if isinstance(value, torch.Tensor):
        return value.pin_memory() if pin else value
    if isinstance(value, Ragged):
        return RaggedTensors(as_tensors(value.values, pin), as_tensors(value.row_splits, pin))
    if isinstance(value, Masked):
        return MaskedTensors(as_tensors(value.values, pin), as_tensors(value.present, pin))
    if isinstance(value, ArrayList):
        return [as_tensors(array, pin) for array in value]
    if isinstance(value, list | tuple):
        items = [as_tensors(item, pin) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value.tolist() if isinstance(value, BytesArray) else value
