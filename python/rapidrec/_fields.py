"""Specs, flattened for the native code, and its output put together as columns."""

import math
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from . import _native
from ._columns import Array, ArrayList, Batch, BytesArray, Column, Masked, Ragged
from ._specs import (
    STRING_DTYPES,
    Composite,
    Fixed,
    Media,
    Nullable,
    Schema,
    Spec,
    Steps,
    VarLen,
    stored_parts,
)

Absence: TypeAlias = Literal["fail", "empty", "null", "default"]


class Field(NamedTuple):
    """One spec without nesting."""

    key: str
    dtype: str
    shape: tuple[int, ...]
    """Of one entry of the innermost values. A padded list's starts with its length."""
    arity: Literal["exactly", "items", "padded"]
    absence: Absence
    inferred: bool
    fill: tuple[bytes, ...] = ()
    default: tuple[bytes, ...] = ()
    steps: Absence | None = None
    """For a feature list, what an absent list becomes."""
    media: Media | None = None
    """What each string holds, if it is an array."""
    codec: _native.Codec | None = None
    padding: tuple[Any, int] | None = None
    """The fill and the length of a list of arrays, which is padded after it is decoded."""
    assemble: Callable[[Any, int, bool, list[Array]], Column] | None = None
    """Makes the column from values, their entries, whether any had no kind, and layers."""

    @property
    def item_size(self) -> int:
        """A Feature holds this many values, or a multiple of it."""
        return math.prod(self.shape[self.arity == "padded" :])


def decoder(
    schema: Schema, inferred: Collection[str] = (), closed: bool = False, text_as_bytes: bool = False
) -> _native.Decoder:
    """Records must match the `inferred` keys' specs strictly and, if `closed`, have no other keys."""
    fields = []
    for key, spec in stored_parts(schema).items():
        field = flatten(key, spec, key in inferred)
        if field.steps or field.arity == "items" or field.absence == "null" or field.dtype in STRING_DTYPES:
            field = field._replace(assemble=partial(_assemble, field, text_as_bytes))
        fields.append(field)
    has_parts = any(isinstance(spec, Composite) for spec in schema.values())
    return _native.Decoder(fields, closed, partial(_join_parts, schema) if has_parts else None)


def decode_arrays(media: Media, stored: _native.Strings) -> Any:
    """The column of the arrays in `stored`."""
    field = flatten("", media)
    return media._codec().decode(stored, partial(_assemble, field, False))


def flatten(key: str, spec: Spec, inferred: bool = False) -> Field:
    if isinstance(spec, Nullable):
        inner = flatten(key, spec.spec, inferred)
        return inner._replace(steps="null") if inner.steps else inner._replace(absence="null")
    if isinstance(spec, Steps):
        inner = flatten(key, spec.spec, inferred)
        return inner._replace(steps="fail" if inferred or inner.absence == "fail" else "empty")
    if isinstance(spec, Media):
        field = Field(key, "bytes", (), "exactly", "fail", inferred, media=spec, codec=spec._codec())
        default = getattr(spec, "default", None)
        return field if default is None else field._replace(absence="default", default=_packed(default, spec))
    if isinstance(spec, Fixed):
        field = Field(key, spec.dtype, spec.shape, "exactly", "fail", inferred)
        if spec.default is None:
            return field
        return field._replace(absence="default", default=_memory(spec.default, spec.dtype))
    if not isinstance(spec, VarLen):
        raise TypeError(f"{key!r} is read from several keys, so its spec can only be used as it is")
    # Had the sample lacked the key anywhere, the spec would be Nullable.
    absence: Absence = "fail" if inferred else "empty"
    if isinstance(spec.dtype, Media):
        padding = None if spec.pad_to is None else (spec.fill, spec.pad_to)
        return flatten(key, spec.dtype)._replace(arity="items", absence=absence, padding=padding)
    field = Field(key, spec.dtype, spec.shape, "items", absence, inferred)
    if spec.pad_to is None:
        return field
    fill = () if spec.fill == 0 else _memory(spec.fill, spec.dtype)
    return field._replace(arity="padded", shape=(spec.pad_to, *spec.shape), fill=fill)


def _memory(value: Any, dtype: str) -> tuple[bytes, ...]:
    if dtype in STRING_DTYPES:
        return tuple(_native.Strings(np.array(value, dtype=object).flat).tolist())
    return (np.array(value, dtype=dtype).tobytes(),)


def _packed(default: Any, media: Media) -> tuple[bytes, ...]:
    from ._columns.pack import Packer
    from ._media import numpy_dtype

    array = np.array(default, dtype=numpy_dtype(media))
    if media._shape is not None:
        array = np.broadcast_to(array, media._shape)
    elif array.size == 0 and media._pattern:
        array = np.empty([size or 0 for size in media._pattern], array.dtype)
    return tuple(Packer(media).pack(ArrayList([array])).tolist())


def _assemble(
    field: Field, text_as_bytes: bool, values: Any, entries: int, kindless: bool, layers: list[Array]
) -> Column:
    column: Any = values
    media = field.media
    if (dtype := media._element if media else field.dtype) in STRING_DTYPES:
        strings = BytesArray._of(values, (entries, *((media._shape or ()) if media else field.shape)))
        column = strings.decode() if dtype == "str" and not text_as_bytes else strings
    if media and media._shape is None:
        parts, *layers = layers
        is_splits = parts.dtype == np.int64
        column = Ragged._of(column, parts) if is_splits else ArrayList.cut(np.asarray(column), parts.tolist())
    for depth, layer in enumerate(layers):
        if layer.dtype == np.bool_:
            column = Masked._of(column, layer, keeps_key=kindless and not field.steps)
        else:
            column = Ragged._of(column, layer, is_steps=depth > 0 or field.arity != "items")
            if field.padding and depth == 0:
                column = column.pad(*field.padding)
    return column  # type: ignore[no-any-return]


def _join_parts(schema: Schema, batch: Batch) -> None:
    parts = dict(batch)
    batch.clear()
    batch.update({key: _joined(key, spec, parts) for key, spec in schema.items()})


def _joined(key: str, spec: Spec, stored: Batch) -> Any:
    if not isinstance(spec, Composite):
        return stored[key]
    return spec._join(key, *(_joined(name, part, stored) for name, part in spec._parts(key).items()))
