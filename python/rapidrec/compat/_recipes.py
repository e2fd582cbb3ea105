"""Translates each TensorFlow feature spec into rapidrec specs and a function that builds its tensor."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._columns import Batch, Masked, Ragged
from .._columns.nested import splits_of
from .._schema.specs import Fixed, Nullable, Schema, Spec, Steps, VarLen, checked_shape
from .._util.errors import SchemaError
from ._composites import RaggedTensor, SparseTensor, fill_value, ragged_of_rows
from ._features import FixedLenFeature, FixedLenSequenceFeature, RaggedFeature, SparseFeature, VarLenFeature
from ._operations import constant
from ._tensor import DType, Tensor, as_dtype, tensor

_STORED = {DType.int64: "int64", DType.float32: "float32", DType.string: "bytes"}
# Without a limit, one large id in `ValueRowIds` could allocate any number of empty rows.
_MAX_ROWS = 2**27


class Recipe(NamedTuple):
    reads: Schema
    make: Callable[[Batch, int | None], Any]
    """Builds the tensor for one row of the batch, or for the whole batch if the row is None."""


def recipe(key: str, feature: Any, argument: str) -> Recipe:
    """`argument` names the argument of the parse function that holds `feature`."""
    allowed = {
        "features": (FixedLenFeature, VarLenFeature, FixedLenSequenceFeature, RaggedFeature, SparseFeature),
        "context_features": (FixedLenFeature, VarLenFeature, RaggedFeature),
        "sequence_features": (VarLenFeature, FixedLenSequenceFeature, RaggedFeature),
    }[argument]
    if not isinstance(feature, allowed):
        raise ValueError(f"expected one of {', '.join(kind.__name__ for kind in allowed)}, not {feature!r}")
    if (dtype := _STORED.get(as_dtype(feature.dtype))) is None:
        raise SchemaError(
            f"records hold tf.int64, tf.float32 or tf.string: read one and cast to {feature.dtype!r}"
        )
    is_list = argument == "sequence_features"

    def lists(dtype: str) -> Spec:
        return Steps(VarLen(dtype)) if is_list else VarLen(dtype)

    match feature:
        case FixedLenFeature():
            shape = checked_shape(feature.shape)
            return Recipe({key: Fixed(dtype, shape, _default(feature, shape))}, partial(_dense, key))
        case FixedLenSequenceFeature():
            spec = _steps(feature, dtype) if is_list else _items(feature, dtype)
            fill = fill_value(_default(feature, ()), as_dtype(feature.dtype).dtype)
            return Recipe({key: spec}, partial(_padded, key, fill))
        case VarLenFeature():
            return Recipe(
                {key: lists(dtype)}, lambda batch, row: SparseTensor._of_lists(_select(batch[key], row))
            )
        case SparseFeature():
            keys = [feature.index_key] if isinstance(feature.index_key, str) else list(feature.index_key)
            if len(keys) != np.size(feature.size):
                raise ValueError("there must be one size for each index key")
            reads = dict.fromkeys(keys, lists("int64")) | {feature.value_key: lists(dtype)}
            return Recipe(reads, partial(_sparse, feature, keys))
    keys = [partition.key for partition in feature.partitions if hasattr(partition, "key")]
    reads = dict.fromkeys(keys, lists("int64")) | {feature.value_key or key: lists(dtype)}
    return Recipe(reads, partial(_ragged, feature, feature.value_key or key, keys, 1 + is_list))


def _default(feature: Any, shape: tuple[int, ...]) -> Any:
    """TensorFlow reshapes a default, but never broadcasts it."""
    if feature.default_value is None or not (default := constant(feature.default_value, feature.dtype)).size:
        return None
    if default.size != math.prod(shape):
        raise SchemaError(f"default_value has {default.size} values, but must have the shape {shape}")
    return default.reshape(shape).tolist()


def _items(feature: FixedLenSequenceFeature, dtype: str) -> Spec:
    if not feature.allow_missing:
        raise ValueError("in an Example, FixedLenSequenceFeature needs allow_missing=True")
    return VarLen(dtype, list(feature.shape))


def _steps(feature: FixedLenSequenceFeature, dtype: str) -> Spec:
    if feature.default_value is not None:
        raise ValueError("a feature list is padded with zeros or empty strings, and takes no default_value")
    steps = Steps(Fixed(dtype, feature.shape))
    return Nullable(steps) if feature.allow_missing else steps


def _select(column: Any, row: int | None) -> Any:
    column = column.values if isinstance(column, Masked) else column
    return column if row is None else column[row]


def _dense(key: str, batch: Batch, row: int | None) -> Tensor:
    return tensor(_select(batch[key], row))


def _padded(key: str, fill: Any, batch: Batch, row: int | None) -> Tensor:
    column = _select(batch[key], row)
    return tensor(column.pad(fill) if row is None else column)


def step_counts(column: Any, row: int | None) -> Tensor:
    return tensor(_select(_select(column, None).lengths, row))


def _sparse(feature: SparseFeature, keys: list[str], batch: Batch, row: int | None) -> SparseTensor:
    values, sizes = _select(batch[feature.value_key], row), np.ravel(feature.size).tolist()
    axes = []
    if row is None:
        axes, lengths = [np.repeat(np.arange(len(values)), values.lengths)], values.lengths
    for key, size in zip(keys, sizes, strict=True):
        column = _select(batch[key], row)
        if not (np.array_equal(column.lengths, lengths) if row is None else len(column) == len(values)):
            raise SchemaError(
                f"a record has different numbers of values and of indices in {key!r}.", feature=key
            )
        axes.append(column.values if row is None else column)
        if ((axes[-1] < 0) | (axes[-1] >= size)).any():
            raise SchemaError(f"an index in {key!r} is negative or not below the size, {size}.", feature=key)
    order = slice(None) if feature.already_sorted else np.lexsort(axes[::-1])
    shape, values = ([len(values), *sizes], values.values) if row is None else (sizes, values)
    return SparseTensor(*map(tensor, (np.column_stack(axes)[order], values[order], shape)))


def _ragged(
    feature: RaggedFeature, key: str, partition_keys: list[str], depth: int, batch: Batch, row: int | None
) -> Any:
    """`depth` counts the dimensions above each stored list: 1 for records, or 2 for records and steps."""

    def divided(columns: list[Any], levels: int) -> Any:
        if levels == 0:
            return _partitioned(np.asarray(columns[0]), columns[1:], feature.partitions, key)
        rows = [divided(list(row_columns), levels - 1) for row_columns in _rows(columns, key)]
        if rows:
            return ragged_of_rows(rows)
        # There are no rows, so partition one empty list to get the right rank and dtype.
        nothing = [Ragged._of(column.values, splits_of([0])) for column in columns]
        return divided(nothing, levels)[:0]

    columns = [_select(batch[name], row) for name in (key, *partition_keys)]
    column = divided(columns, depth - (row is not None)) if feature.partitions else columns[0]
    return RaggedTensor._of(column, as_dtype(feature.row_splits_dtype).dtype)


def _rows(columns: list[Any], key: str) -> Any:
    if len(set(map(len, columns))) > 1:
        raise SchemaError(f"{key!r} and its partitions differ in their number of steps.", feature=key)
    return zip(*columns, strict=True)


def _partitioned(values: Any, stored: list[Any], partitions: Any, key: str) -> Any:
    """Unlike TensorFlow, this always checks that the partitions fit, so no value moves to another record."""
    for partition in reversed(partitions):
        is_uniform = isinstance(partition, RaggedFeature.UniformRowLength)
        numbers = np.arange(0, len(values) + 1, partition.length) if is_uniform else stored.pop()
        try:
            rows = Ragged(values, _row_splits(partition, numbers, len(values)))
        except ValueError:
            problem = f"{partition} does not fit the {len(values)} values that a record has in {key!r}."
            raise SchemaError(problem, feature=key) from None
        is_dense = is_uniform and not isinstance(values, Ragged)
        values = values.reshape(len(rows), partition.length, *values.shape[1:]) if is_dense else rows
    return values


def _row_splits(partition: Any, numbers: Any, values: int) -> Any:
    match partition:
        case RaggedFeature.RowLengths():
            return splits_of(numbers)
        case RaggedFeature.RowStarts():
            return np.append(numbers, values)
        case RaggedFeature.RowLimits():
            return np.append(0, numbers)
        case RaggedFeature.ValueRowIds():
            if (np.diff(numbers) < 0).any() or numbers.max(initial=0) >= _MAX_ROWS:
                raise ValueError
            return splits_of(np.bincount(numbers))
    return numbers if len(numbers) else [0]
