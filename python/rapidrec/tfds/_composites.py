"""Features that TFDS stores in a special layout. Their columns are rebuilt after decoding."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._columns import ArrayList, Masked, Ragged
from .._columns.nested import splits_of
from .._schema.specs import Composite, Schema, Spec, VarLen
from .._util.errors import SchemaError


@dataclass(frozen=True, eq=False, repr=False)
class Nested(Composite):
    """Sequences of sequences: the innermost items, and the lengths of each level except the outermost."""

    flat: Spec
    depth: int

    def _components(self, key: str) -> Schema:
        lengths = {f"{key}/ragged_row_lengths_{level}": VarLen("int64") for level in range(self.depth - 1)}
        return {f"{key}/ragged_flat_values": self.flat, **lengths}

    def _join(self, key: str, *components: Any) -> Any:
        column = components[0]
        for lengths in reversed(components[1:]):
            splits = splits_of(lengths.values)
            is_valid = ((lengths.values >= 0) & (lengths.values <= len(column.values))).all()
            if not (is_valid and np.array_equal(splits[lengths.row_splits], column.row_splits)):
                raise _mismatch_error(key, "lengths")
            column = Ragged._of(Ragged._of(column.values, splits), lengths.row_splits, is_steps=None)
        return column


@dataclass(frozen=True, eq=False, repr=False)
class Shaped(Composite):
    """Flat arrays, each with its shape under another key."""

    flat: Spec
    shape: Spec

    def _components(self, key: str) -> Schema:
        return {f"{key}/value": self.flat, f"{key}/shape": self.shape}

    def _join(self, key: str, *components: Any) -> Any:
        flat, shapes = components
        if not isinstance(shapes, Ragged):
            return _reshaped(key, flat, shapes.tolist())
        if not np.array_equal(flat.row_splits, shapes.row_splits):
            raise _mismatch_error(key, "shapes")
        return Ragged._of(self._join(key, flat.values, shapes.values), flat.row_splits)


@dataclass(frozen=True, eq=False, repr=False)
class Reshaped(Composite):
    """Flat arrays whose shape has one unknown size, in a dimension other than the first."""

    flat: Spec
    shape: tuple[int | None, ...]

    def _components(self, key: str) -> Schema:
        return {key: self.flat}

    def _join(self, key: str, *components: Any) -> Any:
        shape = [-1 if size is None else size for size in self.shape]
        return _map_leaf(
            components[0],
            lambda column: isinstance(column, Ragged) and not isinstance(column.values, Ragged),
            lambda rows: _reshaped(key, rows, [shape] * len(rows)),
        )


@dataclass(frozen=True, eq=False, repr=False)
class Dense(Composite):
    """A sequence of fixed length, whose items are arrays of one shape."""

    flat: Spec
    length: int

    def _components(self, key: str) -> Schema:
        return {key: self.flat}

    def _join(self, key: str, *components: Any) -> Any:
        if (components[0].lengths != self.length).any():
            raise _mismatch_error(key, "length")
        items = components[0].values
        return items.reshape(len(components[0]), self.length, *items.shape[1:])


@dataclass(frozen=True, eq=False, repr=False)
class Unsigned(Composite):
    """uint64, whose bits are stored as int64."""

    signed: Spec

    def _components(self, key: str) -> Schema:
        return {key: self.signed}

    def _join(self, key: str, *components: Any) -> Any:
        return _map_leaf(
            components[0], lambda column: isinstance(column, np.ndarray), lambda bits: bits.view(np.uint64)
        )


def _map_leaf(column: Any, is_leaf: Callable[[Any], bool], change: Callable[[Any], Any]) -> Any:
    if is_leaf(column):
        return change(column)
    values = _map_leaf(column.values, is_leaf, change)
    return (
        Masked._of(values, column.present)
        if isinstance(column, Masked)
        else Ragged._of(values, column.row_splits)
    )


def _reshaped(key: str, rows: Ragged, shapes: list[list[int]]) -> ArrayList:
    try:
        return ArrayList(np.asarray(row).reshape(shape) for row, shape in zip(rows, shapes, strict=True))
    except ValueError:
        raise _mismatch_error(key, "shapes") from None


def _mismatch_error(key: str, what: str) -> SchemaError:
    return SchemaError(
        f"feature {key!r}: in a record of this batch, the values do not fit their {what}. "
        "To see what is stored, read the files with Dataset.",
        feature=key,
    )
