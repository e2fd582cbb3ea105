"""Sparse and ragged tensors, and stacking tensors into a batch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._columns import Ragged
from .._columns.nested import splits_of
from .._util.errors import SchemaError
from ._tensor import Shape, Tensor, tensor


@dataclass(frozen=True, eq=False)
class SparseTensor:
    """The `values` at `indices`, in an array of `dense_shape`. `tf.sparse.to_dense` makes that array."""

    indices: Tensor
    values: Tensor
    dense_shape: Tensor

    @classmethod
    def of(cls, indices: Any, values: Any, shape: Any) -> SparseTensor:
        return cls(tensor(np.asarray(indices, np.int64)), tensor(values), tensor(np.array(shape, np.int64)))

    @classmethod
    def of_lists(cls, column: Any) -> SparseTensor:
        """Converts a ragged column. The size of each dimension is the length of its longest list."""
        indices, shape = np.arange(len(column))[:, None], [len(column)]
        while isinstance(column, Ragged):
            lengths = column.lengths
            places = np.arange(len(column.values)) - np.repeat(column.row_splits[:-1], lengths)
            indices = np.column_stack([np.repeat(indices, lengths, axis=0), places])
            column, shape = column.values, [*shape, lengths.max(initial=0)]
        return cls.of(indices, column, shape)

    @property
    def shape(self) -> Shape:
        return Shape(self.dense_shape.tolist())

    @property
    def dtype(self) -> Any:
        return self.values.dtype


@dataclass(frozen=True, eq=False, repr=False)
class RaggedTensor:
    """Rows of differing lengths: row `i` is `values[row_splits[i]:row_splits[i + 1]]`."""

    values: Any
    row_splits: Tensor

    @classmethod
    def of(cls, column: Any, splits_dtype: Any) -> Any:
        """A column that is not `Ragged` becomes a dense tensor."""
        if not isinstance(column, Ragged):
            return tensor(column)
        return cls(cls.of(column.values, splits_dtype), tensor(column.row_splits.astype(splits_dtype)))

    def _column(self) -> Ragged:
        values = self.values._column() if isinstance(self.values, RaggedTensor) else self.values.numpy()
        return Ragged._of(values, self.row_splits.numpy().astype(np.int64))

    @property
    def flat_values(self) -> Any:
        return getattr(self.values, "flat_values", self.values)

    @property
    def nested_row_splits(self) -> tuple[Tensor, ...]:
        return (self.row_splits, *getattr(self.values, "nested_row_splits", ()))

    @property
    def shape(self) -> Shape:
        return Shape((len(self), None, *self.values.shape[1:]))

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def row_lengths(self) -> Tensor:
        return tensor(np.diff(self.row_splits))

    def to_list(self) -> list[Any]:
        return self._column().tolist()

    def to_tensor(self, default_value: Any = None) -> Tensor:
        return tensor(self._column().pad(fill_value(default_value, self.dtype)))

    def numpy(self) -> Any:
        """A dense array if all rows have the same shape, and otherwise an object array of rows."""
        rows = [row.numpy() for row in self]
        if len({row.shape for row in rows}) == 1:
            return np.stack(rows)
        return np.fromiter(rows, object, len(rows))

    def __len__(self) -> int:
        return len(self.row_splits) - 1

    def __getitem__(self, key: Any) -> Any:
        return self.of(self._column()[key], self.row_splits.dtype)

    def __iter__(self) -> Iterator[Any]:
        return (self.of(row, self.row_splits.dtype) for row in self._column())

    def __repr__(self) -> str:
        return f"<tf.RaggedTensor {self.to_list()}>"


def fill_value(value: Any, dtype: Any) -> Any:
    if dtype == np.dtype(object):
        return np.asarray(tensor(b"" if value is None else value))
    return np.array(0 if value is None else value, dtype)


def ragged_of_rows(rows: Sequence[Any]) -> Ragged:
    """`rows` are arrays or `Ragged`, and there is at least one."""
    return Ragged._of(_concat(rows), splits_of(list(map(len, rows))))


def _concat(columns: Sequence[Any]) -> Any:
    if not isinstance(columns[0], Ragged):
        return np.concatenate(columns)
    lengths = np.concatenate([column.lengths for column in columns])
    return Ragged._of(_concat([column.values for column in columns]), splits_of(lengths))


def stack_chunk(rows: Sequence[Any]) -> Any:
    """Stacks some rows of a batch. Sparse and ragged tensors stay in a list until `concat_chunks`."""
    return _stacked(rows) if isinstance(rows[0], Tensor) else list(rows)


def concat_chunks(chunks: Sequence[Any]) -> Any:
    if isinstance(chunks[0], list):
        return _stacked([row for chunk in chunks for row in chunk])
    _check_shapes([chunk[0] for chunk in chunks])
    return np.concatenate(chunks).view(Tensor)


def _stacked(rows: Sequence[Any]) -> Any:
    first = rows[0]
    if isinstance(first, RaggedTensor):
        return RaggedTensor.of(ragged_of_rows([row._column() for row in rows]), first.row_splits.dtype)
    if isinstance(first, SparseTensor):
        numbers = np.repeat(np.arange(len(rows)), [len(row.values) for row in rows])
        indices = np.column_stack([numbers, np.concatenate([row.indices for row in rows])])
        shape = [len(rows), *np.max([row.shape for row in rows], axis=0)]
        return SparseTensor.of(indices, np.concatenate([row.values for row in rows]), shape)
    try:
        if first.ndim == 0 and first.dtype == object:
            return np.fromiter(map(Tensor.item, rows), object, len(rows)).view(Tensor)
        return (np.stack(rows) if first.dtype == object else np.array(rows)).view(Tensor)
    except ValueError:
        _check_shapes(rows)
        raise


def _check_shapes(rows: Sequence[Tensor]) -> None:
    if len(shapes := sorted({row.shape for row in rows})) > 1:
        raise SchemaError(
            f"tensors of the shapes {shapes[0]} and {shapes[1]} cannot be batched. Give them one shape "
            "in map, as with tf.image.resize, or batch the records first and then parse them."
        ) from None
