"""The columns of a batch that are not plain arrays."""

from .base import Array, Batch
from .bytes_array import BytesArray
from .nested import Column, Masked, Ragged

__all__ = ["Array", "Batch", "BytesArray", "Column", "Masked", "Ragged"]
