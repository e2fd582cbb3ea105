"""The elements of a dataset, which are tensors or tuples and dicts of them, and how they are batched."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .. import _native
from .._util.errors import SchemaError
from ._composites import RaggedTensor, SparseTensor, fill_value, ragged_of_rows
from ._origins import Record, Records
from ._tensor import Shape, Tensor, tensor

_LEAVES = frozenset([Tensor, SparseTensor, RaggedTensor])


def _like(model: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    return getattr(model, "_make", tuple)(items)


def map_structure(function: Callable[..., Any], element: Any, *others: Any) -> Any:
    """Applies `function` to each leaf. It also gets the same part of each of `others`, or the whole of one
    that is not nested so deeply.
    """
    if isinstance(element, Mapping):
        return {
            key: map_structure(
                function, item, *(each[key] if isinstance(each, Mapping) else each for each in others)
            )
            for key, item in element.items()
        }
    if isinstance(element, tuple) and not isinstance(element, Shape):
        parts = (each if _is_sequence(each, len(element)) else [each] * len(element) for each in others)
        return _like(
            element, (map_structure(function, *items) for items in zip(element, *parts, strict=True))
        )
    return function(element, *others)


def _is_sequence(value: Any, length: int) -> bool:
    return isinstance(value, tuple | list) and len(value) == length


def leaves_of(element: Any) -> list[Any]:
    leaves: list[Any] = []
    map_structure(leaves.append, element)
    return leaves


def as_numpy(leaf: Any) -> Any:
    return leaf.numpy() if hasattr(leaf, "numpy") else leaf


def as_tensors(result: Any) -> Any:
    if type(result) is dict and _LEAVES.issuperset(map(type, result.values())):
        return result
    return map_structure(_as_leaf, tuple(result) if isinstance(result, list) else result)


def _as_leaf(value: Any) -> Any:
    is_leaf = value is None or type(value) in _LEAVES or hasattr(type(value), "as_numpy_iterator")
    return value if is_leaf else tensor(value)


def zip_structures(join: Callable[[list[Any]], Any], rows: list[Any]) -> Any:
    """Merges `rows` that have the same nested structure, by calling `join` on the corresponding leaves."""
    first = rows[0]
    if isinstance(first, dict):
        if odd := next((row.keys() ^ first.keys() for row in rows if len(row) != len(first)), None):
            raise ValueError(f"elements cannot be batched, because only some have the key {min(odd)!r}")
        return {key: zip_structures(join, list(map(operator.itemgetter(key), rows))) for key in first}
    if isinstance(first, tuple):
        return _like(first, (zip_structures(join, list(leaves)) for leaves in zip(*rows, strict=True)))
    return None if first is None else join(rows)


def stack_chunk(rows: list[Any]) -> Any:
    """Stacks some rows of a batch. Sparse and ragged tensors stay in a list until `concat_chunks`."""
    if (numbers := _native.stack_numbers(rows)) is not None:
        return numbers
    return stacked(rows) if isinstance(rows[0], Tensor) else rows


def concat_chunks(chunks: list[Any]) -> Any:
    if isinstance(chunks[0], list):
        return stacked([row for chunk in chunks for row in chunk])
    try:
        joined: Any = np.concatenate(chunks).view(Tensor)
    except ValueError:
        _check_shapes([chunk[0, ...] for chunk in chunks])
        raise
    if all(hasattr(chunk, "origin") for chunk in chunks):
        joined.origin = Records([each for chunk in chunks for each in chunk.origin.records])
    return joined


def stacked(rows: list[Any]) -> Any:
    first = rows[0]
    if isinstance(first, RaggedTensor):
        return RaggedTensor._of(ragged_of_rows([row._column() for row in rows]), first.row_splits.dtype)
    if isinstance(first, SparseTensor):
        numbers = np.repeat(np.arange(len(rows)), [len(row.values) for row in rows])
        indices = np.column_stack([numbers, np.concatenate([row.indices for row in rows])])
        shape = [len(rows), *np.max([row.shape for row in rows], axis=0)]
        return SparseTensor(
            *map(tensor, (indices, np.concatenate([row.values for row in rows]), np.array(shape)))
        )
    _check_shapes(rows)
    if first.ndim == 0 and first.dtype == object:
        strings: Any = np.fromiter(map(Tensor.item, rows), object, len(rows)).view(Tensor)
        if isinstance(getattr(first, "origin", None), Record):
            strings.origin = Records([getattr(row, "origin", None) for row in rows])
        return strings
    return np.stack(rows).view(Tensor)


def _check_shapes(rows: Sequence[Any]) -> None:
    if len(shapes := sorted(set(map(np.ndarray.shape.__get__, rows)))) > 1:
        raise SchemaError(
            f"tensors of the shapes {shapes[0]} and {shapes[1]} cannot be batched. Give them one shape "
            "in map, as with tf.image.resize, or use padded_batch or ragged_batch."
        ) from None


class Leaves(list[Any]):
    """The same leaf of each row of a batch."""


def padded(rows: Leaves, shape: Any, value: Any) -> Tensor:
    """A size of None or -1 in `shape` stands for the largest."""
    arrays = [np.asarray(tensor(row)) for row in rows]
    largest = np.max([array.shape for array in arrays], axis=0).astype(int).tolist()
    given = [None] * len(largest) if shape is None else list(shape) if np.ndim(shape) else [shape]
    sizes = [
        most if size is None or size == -1 else int(size) for size, most in zip(given, largest, strict=False)
    ]
    if len(given) != len(largest) or any(size < most for size, most in zip(sizes, largest, strict=True)):
        raise SchemaError(f"a tensor of the shape {tuple(largest)} does not fit the padded shape {given}")
    batch: Any = np.full((len(arrays), *sizes), fill_value(value, arrays[0].dtype))
    for row, array in enumerate(arrays):
        batch[(row, *map(slice, array.shape), ...)] = array
    return tensor(batch)


def ragged(rows: list[Any], splits_dtype: Any) -> Any:
    """The rows' first dimension is ragged. A later one is if it, or one after it, differs among them."""
    if not isinstance(rows[0], Tensor) or not rows[0].ndim:
        return stacked(rows)
    shapes = {row.shape for row in rows}
    if len({shape[1:] for shape in shapes}) == 1:
        return RaggedTensor._of(ragged_of_rows(list(map(np.asarray, rows))), splits_dtype)
    splits = np.cumsum([0, *map(len, rows)]).astype(splits_dtype)
    return RaggedTensor(ragged([item for row in rows for item in row], splits_dtype), tensor(splits))


def slices_of(element: Any) -> Iterator[Any]:
    """The rows along the first dimension of every leaf."""
    return (
        map_structure(lambda leaf, row=row: _row_of(leaf, row), element)
        for row in range(count_slices(element))
    )


def count_slices(element: Any) -> int:
    sizes = {tuple(leaf.shape[:1]) for leaf in leaves_of(element)}
    if len(sizes) != 1 or () in sizes:
        raise ValueError(f"the tensors need a first dimension of one size, but theirs are {sorted(sizes)}")
    return int(sizes.pop()[0])


def _row_of(leaf: Any, row: int) -> Any:
    if not isinstance(leaf, SparseTensor):
        return leaf[row]
    is_in_row = np.asarray(leaf.indices)[:, 0] == row
    return SparseTensor(leaf.indices[is_in_row, 1:], leaf.values[is_in_row], leaf.dense_shape[1:])
