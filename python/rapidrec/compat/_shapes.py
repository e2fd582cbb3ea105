"""Making, joining, cutting and indexing dense tensors."""

import builtins
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._util.errors import SchemaError
from ._composites import SparseTensor, fill_value
from ._operations import constant
from ._tensor import DType, Tensor, aligned, as_dtype, tensor


def _array(value: Any) -> Any:
    return np.asarray(tensor(value))


def _ints(value: Any) -> list[int]:
    return [int(each) for each in np.ravel(value)]


def _alike(values: Sequence[Any]) -> list[Any]:
    """Arrays in which what is no tensor has the dtype of the first that is."""
    model = next((each for each in values if isinstance(each, Tensor)), None)
    return [_array(each) if model is None else aligned(model, each)[1] for each in values]


def shape(input: Any, out_type: Any = DType.int32, name: str | None = None) -> Tensor:
    """The size of each dimension, as a tensor."""
    sizes = input.shape if isinstance(input, SparseTensor) else _array(input).shape
    return tensor(np.array(sizes, as_dtype(out_type or DType.int32).dtype))


def size(input: Any, out_type: Any = DType.int32, name: str | None = None) -> Tensor:
    """The number of elements."""
    return tensor(np.array(shape(input, DType.int64).prod(), as_dtype(out_type or DType.int32).dtype))


def rank(input: Any, name: str | None = None) -> Tensor:
    """The number of dimensions."""
    return size(shape(input))


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    """Checks that `x` has this shape, in which None matches any size."""
    try:
        tensor(x).set_shape(shape)
    except ValueError as error:
        raise SchemaError(str(error)) from None
    return tensor(x)


def fill(dims: Any, value: Any, name: str | None = None) -> Tensor:
    """A tensor in which every element is `value`."""
    return tensor(np.full(_ints(dims), _array(value)))


def zeros(shape: Any, dtype: Any = DType.float32, name: str | None = None) -> Tensor:
    """A tensor of zeros, or of empty strings."""
    return fill(shape, fill_value(None, as_dtype(dtype).dtype))


def ones(shape: Any, dtype: Any = DType.float32, name: str | None = None) -> Tensor:
    """A tensor of ones."""
    return tensor(np.ones(_ints(shape), as_dtype(dtype).dtype))


def zeros_like(input: Any, dtype: Any = None, name: str | None = None) -> Tensor:
    """Zeros in the shape of `input`."""
    return zeros(shape(input), dtype or _array(input).dtype)


def ones_like(input: Any, dtype: Any = None, name: str | None = None) -> Tensor:
    """Ones in the shape of `input`."""
    return ones(shape(input), dtype or _array(input).dtype)


def range(
    start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = None
) -> Tensor:
    """The numbers from `start` up to `limit`, or from 0 up to `start`."""
    given = [_array(each) for each in ((0, start, delta) if limit is None else (start, limit, delta))]
    widest = max((each.dtype for each in given), key=lambda each: (each.kind == "f", each.itemsize))
    first, last, step = (each.astype(as_dtype(dtype or widest).dtype) for each in given)
    if step == 0 or (first != last and (last > first) != (step > 0)):
        raise SchemaError(f"steps of {step} do not lead from {first} to {last}")
    count = (
        -((int(first) - int(last)) // int(step))
        if step.dtype.kind in "iu"
        else int(np.ceil((last - first) / step))
    )
    return tensor(first + step * np.arange(count, dtype=step.dtype))


def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """Adds a dimension of `depth` places, in which each index sets its own. One out of range sets none."""
    given = [_array(each).dtype for each in (on_value, off_value) if each is not None]
    wanted = as_dtype(dtype or next(iter(given), DType.float32)).dtype
    on, off = fill_value(1 if on_value is None else on_value, wanted), fill_value(off_value, wanted)
    is_on = _array(indices)[..., None] == np.arange(int(depth))
    return tensor(np.moveaxis(np.where(is_on, on, off), -1, -1 if axis is None else axis))


def sequence_mask(
    lengths: Any, maxlen: Any = None, dtype: Any = DType.bool, name: str | None = None
) -> Tensor:
    """Adds a dimension in which the first `lengths` places are true."""
    counts = _array(lengths)
    places = np.arange(int(counts.max(initial=0) if maxlen is None else maxlen))
    return tensor((places < counts[..., None]).astype(as_dtype(dtype).dtype))


def stack(values: Sequence[Any], axis: int = 0, name: str | None = None) -> Tensor:
    """Joins tensors along a new dimension."""
    return tensor(np.stack(_alike(values), int(axis))) if len(values) else constant([])


def unstack(value: Any, num: int | None = None, axis: int = 0, name: str | None = None) -> list[Tensor]:
    """The slices along a dimension."""
    slices = list(tensor(np.moveaxis(_array(value), axis, 0)))
    if num not in (None, len(slices)):
        raise SchemaError(f"the dimension has the size {len(slices)}, not {num}")
    return slices


def concat(values: Sequence[Any], axis: int, name: str | None = None) -> Tensor:
    """Joins tensors along one of their dimensions."""
    return values if isinstance(values, Tensor) else tensor(np.concatenate(_alike(values), int(axis)))


def split(
    value: Any, num_or_size_splits: Any, axis: int = 0, num: int | None = None, name: str | None = None
) -> list[Tensor]:
    """Cuts a tensor into that many equal parts, or into parts of those sizes. One size may be -1."""
    array, sizes = _array(value), np.array(num_or_size_splits)
    if sizes.ndim:
        sizes[sizes < 0] = array.shape[axis] - sizes[sizes >= 0].sum()
        if sizes.sum() != array.shape[axis]:
            raise SchemaError(f"the sizes {sizes.tolist()} do not add up to {array.shape[axis]}")
    return list(map(tensor, np.split(array, sizes.cumsum()[:-1] if sizes.ndim else int(sizes), axis)))


def expand_dims(input: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """Adds a dimension of size 1."""
    return tensor(np.expand_dims(_array(input), _ints(dim if axis is None else axis)[0]))


def squeeze(input: Any, axis: Any = None, name: str | None = None, squeeze_dims: Any = None) -> Tensor:
    """Removes the given dimensions of size 1, or all of them."""
    axis = squeeze_dims if axis is None else axis
    return tensor(_array(input).squeeze(None if axis is None else tuple(_ints(axis)) or None))


def transpose(a: Any, perm: Any = None, conjugate: bool = False, name: str | None = None) -> Tensor:
    """Permutes the dimensions. By default it reverses them."""
    array = _array(a).transpose(None if perm is None else _ints(perm))
    return tensor(array.conj() if conjugate else array)


def reverse(tensor: Any, axis: Any, name: str | None = None) -> Any:
    """Reverses the order along the given dimensions."""
    return np.flip(_array(tensor), tuple(_ints(axis))).view(Tensor)


def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    """Repeats a tensor along each dimension."""
    if len(counts := _ints(multiples)) != (array := _array(input)).ndim:
        raise SchemaError(f"a tensor of {array.ndim} dimensions needs as many multiples, not {counts}")
    return tensor(np.tile(array, counts))


def repeat(input: Any, repeats: Any, axis: int | None = None, name: str | None = None) -> Tensor:
    """Repeats each element."""
    return tensor(np.repeat(_array(input), _array(repeats), axis))


def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """Repeats the dimensions of size 1, and adds leading ones."""
    return tensor(np.broadcast_to(_array(input), _ints(shape)).copy())


def pad(
    tensor: Any, paddings: Any, mode: str = "CONSTANT", constant_values: Any = 0, name: str | None = None
) -> Any:
    """Adds elements before and after each dimension. `mode` may also be "REFLECT" or "SYMMETRIC"."""
    array, widths = _array(tensor), _array(paddings).astype(int)
    if widths.shape != (array.ndim, 2) or (widths < 0).any():
        raise SchemaError(f"paddings must be {array.ndim} pairs that are not negative, not {widths.tolist()}")
    if mode.lower() in ("reflect", "symmetric"):
        return np.pad(array, widths, "reflect" if mode.lower() == "reflect" else "symmetric").view(Tensor)
    if mode.lower() != "constant":
        raise ValueError(f"mode must be CONSTANT, REFLECT or SYMMETRIC, not {mode!r}")
    is_default = type(constant_values) is int and constant_values == 0
    padded = np.full(
        widths.sum(1) + array.shape, fill_value(None if is_default else constant_values, array.dtype)
    )
    padded[tuple(map(builtins.slice, widths[:, 0], widths[:, 0] + array.shape))] = array
    return padded.view(Tensor)


def slice(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """The block of `size` at `begin`. A size of -1 reaches the end."""
    array, starts, sizes = _array(input_), np.array(_ints(begin)), np.array(_ints(size))
    ends = np.where(sizes == -1, array.shape, starts + sizes)
    if len(starts) != array.ndim or ((starts < 0) | (ends < starts) | (ends > array.shape)).any():
        raise SchemaError(f"{sizes.tolist()} at {starts.tolist()} is outside the shape {array.shape}")
    return tensor(array[tuple(map(builtins.slice, starts, ends))])


def _checked_indices(indices: Any, sizes: Any) -> Any:
    """NumPy would count a negative index from the end."""
    places = _array(indices)
    if (is_outside := (places < 0) | (places >= sizes)).any():
        raise SchemaError(f"the index {places[is_outside][0]} is negative or not below the size, {sizes}")
    return places if places.size else places.astype(int)


def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: int | None = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Tensor:
    """The slices at `indices` along `axis`. The first `batch_dims` dimensions of both go together."""
    array = _array(params)
    batch_dims += _array(indices).ndim * (batch_dims < 0)
    axis = batch_dims if axis is None else int(axis) % array.ndim
    if batch_dims:
        pairs = zip(array, _array(indices), strict=True)
        return stack([gather(*pair, axis=axis - 1, batch_dims=batch_dims - 1) for pair in pairs])
    return tensor(array.take(_checked_indices(indices, array.shape[axis]), axis))


def gather_nd(params: Any, indices: Any, name: str | None = None) -> Tensor:
    """The slices that the last dimension of `indices` gives the coordinates of."""
    array = _array(params)
    places = _checked_indices(indices, array.shape[: _array(indices).shape[-1]])
    return tensor(array[tuple(np.moveaxis(places, -1, 0))])


def boolean_mask(tensor: Any, mask: Any, axis: int | None = None, name: str | None = None) -> Any:
    """The slices for which `mask` is true."""
    return _array(tensor)[(builtins.slice(None),) * (axis or 0) + (_array(mask).astype(bool),)].view(Tensor)


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """`x` where `condition` is true and `y` elsewhere. Without them, the coordinates at which it is true."""
    if x is None and y is None:
        return tensor(np.argwhere(_array(condition)).astype(np.int64))
    return tensor(np.where(_array(condition), *aligned(x, y)))


def sort(values: Any, axis: int = -1, direction: str = "ASCENDING", name: str | None = None) -> Tensor:
    """Sorts along `axis`. `direction` may also be "DESCENDING"."""
    ordered = np.sort(_array(values), axis)
    return tensor(np.flip(ordered, axis) if direction == "DESCENDING" else ordered)


def bitcast(input: Any, type: Any, name: str | None = None) -> Tensor:
    """Reinterprets the bytes. A narrower type adds a last dimension, and a wider one removes it."""
    array, wanted = _array(input), as_dtype(type).dtype
    if wanted.itemsize > array.itemsize and array.shape[-1:] != (wanted.itemsize // array.itemsize,):
        raise SchemaError(
            f"the last dimension must hold {wanted.itemsize} bytes, but the shape is {array.shape}"
        )
    if wanted.itemsize > array.itemsize:
        return tensor(np.ascontiguousarray(array).view(wanted)[..., 0])
    pieces = np.ascontiguousarray(array[..., None]).view(wanted)
    return tensor(pieces[..., 0] if wanted.itemsize == array.itemsize else pieces)
