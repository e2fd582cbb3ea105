"""Making and reshaping tensors."""

import dataclasses
from typing import Any

import numpy as np

from .._columns.nested import splits_of
from .._util.errors import SchemaError
from ._composites import RaggedTensor, SparseTensor, fill_value
from ._tensor import DType, Tensor, as_dtype, tensor


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str | None = None) -> Tensor:
    """Creates a tensor from a copy of `value`. A scalar is repeated to fill `shape`."""
    result = tensor(value)
    wanted = as_dtype(result.dtype if dtype is None else dtype)
    would_truncate = result.dtype.kind == "f" and wanted.dtype.kind in "biu" and not hasattr(value, "dtype")
    if result.size and (would_truncate or (wanted is DType.string) != (result.dtype == object)):
        raise TypeError(f"cannot make a tensor of {wanted!r} from {value!r:.80}")
    # Convert `value` rather than `result`, whose floats may already be rounded to float32.
    array = np.array(result if dtype is None or wanted is DType.string else value, wanted.dtype)
    if shape is None:
        return array.view(Tensor)
    return (
        reshape(array, shape) if array.size != 1 else np.full(_sizes(shape), array.ravel()[:1]).view(Tensor)
    )


def convert_to_tensor(value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None) -> Any:
    """As `constant`, but a tensor of the right dtype is returned as it is."""
    return (
        value
        if is_tensor(value) and (dtype is None or as_dtype(dtype) == value.dtype)
        else constant(value, dtype)
    )


def identity(input: Any, name: str | None = None) -> Any:
    """The same tensor."""
    return convert_to_tensor(input)


def is_tensor(x: Any) -> bool:
    """Whether `x` is a dense, sparse or ragged tensor."""
    return isinstance(x, Tensor | SparseTensor | RaggedTensor)


def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> Tensor:
    """As `cast`, but values outside the range of `dtype` become its limits."""
    values, wanted = np.asarray(tensor(value)), as_dtype(dtype)
    low, high = np.array([wanted.min, wanted.max], wanted.dtype)
    with np.errstate(all="ignore"):
        return tensor(
            np.where(values <= low, low, np.where(values >= high, high, values.astype(wanted.dtype)))
        )


def ragged_constant(pylist: Any, dtype: Any = None, name: str | None = None) -> Any:
    """A ragged tensor of nested lists."""
    if not any(isinstance(item, list | tuple | np.ndarray) for item in pylist):
        return constant(pylist, dtype)
    values = ragged_constant([item for row in pylist for item in row], dtype)
    return RaggedTensor(values, tensor(splits_of(list(map(len, pylist)))))


def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """Converts the numbers in a dense, sparse or ragged tensor to `dtype`."""
    if isinstance(x, SparseTensor | RaggedTensor):
        return dataclasses.replace(x, values=cast(x.values, dtype))
    values, wanted = tensor(x), as_dtype(dtype)
    if (values.dtype == object) != (wanted is DType.string):
        raise TypeError("strings and numbers cannot be cast to each other: see tf.io.decode_raw")
    return values.astype(wanted.dtype, copy=False)


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    """Gives a tensor a new shape. One dimension may be -1, and is then inferred."""
    return _reshaped(tensor, _sizes(shape))


def _reshaped(value: Any, sizes: list[int]) -> Tensor:
    try:
        return tensor(tensor(value).reshape(sizes))
    except ValueError as error:
        raise SchemaError(f"{error}. Check the shape, and the dtype that the values were read as.") from None


def _sizes(shape: Any) -> list[int]:
    return list(np.ravel(shape).tolist())


def to_dense(
    sp_input: SparseTensor, default_value: Any = None, validate_indices: bool = True, name: str | None = None
) -> Tensor:
    """Converts a sparse tensor to a dense one, with `default_value` wherever `sp_input` has no value."""
    if not isinstance(sp_input, SparseTensor):
        raise TypeError(
            f"expected a sparse tensor from VarLenFeature or SparseFeature, not {type(sp_input).__name__}"
        )
    dense = np.full(sp_input.shape, fill_value(default_value, sp_input.dtype), sp_input.dtype)
    places = np.ravel_multi_index(tuple(np.asarray(sp_input.indices).T), dense.shape) if dense.size else []
    if validate_indices and (np.diff(places) <= 0).any():
        raise SchemaError(
            "the indices repeat or are out of order. To accept that, pass validate_indices=False."
        )
    dense.put(places, sp_input.values)
    return dense.view(Tensor)
