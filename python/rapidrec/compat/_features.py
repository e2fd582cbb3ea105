"""TensorFlow's feature specs."""

from collections import namedtuple
from typing import Any, NamedTuple

from ._tensor import DType


class FixedLenFeature(NamedTuple):
    """Parses a list of known length into a dense tensor."""

    shape: Any
    dtype: Any
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Parses a list of any length into a sparse tensor."""

    dtype: Any


class FixedLenSequenceFeature(NamedTuple):
    """Parses any number of items or steps of one shape into a dense tensor, padded to the longest row."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class SparseFeature(NamedTuple):
    """Builds a sparse tensor from the values in `value_key` and the indices in `index_key`."""

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False


class _Partition:
    """Makes partitions of different classes unequal. As plain tuples, they would compare equal."""

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))


class _RaggedFields(NamedTuple):
    dtype: Any
    value_key: str | None = None
    partitions: Any = ()
    row_splits_dtype: Any = DType.int32
    validate: bool = False


class RaggedFeature(_RaggedFields):
    """Parses a list of any length into a ragged tensor. `partitions` add dimensions, outermost first."""

    __slots__ = ()

    class RowLengths(_Partition, namedtuple("RowLengths", "key")):
        """The feature `key` has the length of each row."""

    class RowSplits(_Partition, namedtuple("RowSplits", "key")):
        """The feature `key` has the start of each row, and then the end of the last."""

    class RowStarts(_Partition, namedtuple("RowStarts", "key")):
        """The feature `key` has the start of each row."""

    class RowLimits(_Partition, namedtuple("RowLimits", "key")):
        """The feature `key` has the end of each row."""

    class ValueRowIds(_Partition, namedtuple("ValueRowIds", "key")):
        """The feature `key` has the row of each value."""

    class UniformRowLength(_Partition, namedtuple("UniformRowLength", "length")):
        """Every row has this length."""
