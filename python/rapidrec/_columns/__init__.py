"""The columns of a batch that are not plain arrays."""

from .base import Array, Batch, Column
from .bytes_array import BytesArray
from .nested import Masked, Ragged, as_column

__all__ = ["Array", "Batch", "BytesArray", "Column", "Masked", "Ragged", "as_column"]
