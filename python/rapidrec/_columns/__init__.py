"""The columns of a batch that are not plain arrays."""

from .array_list import ArrayList
from .base import Array, Batch
from .bytes_array import BytesArray
from .nested import Column, Masked, Ragged

__all__ = ["Array", "ArrayList", "Batch", "BytesArray", "Column", "Masked", "Ragged"]
