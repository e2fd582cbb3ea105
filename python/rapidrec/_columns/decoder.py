"""Makes native decoders, and assembles their output into columns."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

from .. import _native
from .._schema.fields import Field, flatten
from .._schema.keys import FieldPath, MessageType
from .._schema.media import Audio, numpy_dtype
from .._schema.specs import STRING_DTYPES, Composite, Media, Schema, Spec, stored_specs
from .array_list import ArrayList
from .base import Array, Batch
from .bytes_array import BytesArray
from .nested import Column, Masked, Ragged, splits_of


def decoder(
    schema: Schema,
    inferred: Collection[str] = (),
    closed: bool = False,
    text_as_bytes: bool = False,
    left_encoded: Collection[str] = (),
) -> _native.Decoder:
    """The specs of the `inferred` keys are checked strictly. With `closed`, any other key is an error.

    The arrays of the keys `left_encoded` stay strings, which a view decodes later.
    """
    fields = []
    for key, spec in stored_specs(schema).items():
        field = flatten(key, spec, key in inferred)
        if field.media and field.absence == "default":
            field = field._replace(default=_encoded_default(field.media))
        if field.steps or field.arity == "items" or field.absence == "null" or field.dtype in STRING_DTYPES:
            field = field._replace(assemble=_assembler(field, text_as_bytes))
        fields.append(field._replace(codec=None) if key in left_encoded else field)
    has_composites = any(isinstance(spec, Composite) for spec in schema.values())
    finish = partial(_join_composites, schema) if has_composites else None
    return _native.Decoder(fields, _messages_of(fields), closed, finish)


def _messages_of(fields: list[Field]) -> list[Any]:
    columns: dict[MessageType, list[tuple[int, str, str]]] = {}
    for place, field in enumerate(fields):
        if isinstance(field.origin, FieldPath):
            columns.setdefault(field.origin.message, []).append((place, field.key, field.dtype))
    if not columns:
        return []
    from .._schema.message_fields import native_message

    return [native_message(*each) for each in columns.items()]


def decode_arrays(media: Media, stored: _native.Strings) -> Any:
    """Decodes the arrays in `stored` into a column."""
    field = flatten("", media)
    return media._codec().decode(stored, partial(_assemble, field, False))


def _encoded_default(media: Media) -> tuple[bytes, ...]:
    from .pack import Packer

    array = np.array(getattr(media, "default", None), dtype=numpy_dtype(media))
    if media._shape is not None:
        array = np.broadcast_to(array, media._shape)
    elif array.size == 0 and media._pattern:
        array = np.empty([size or 0 for size in media._pattern], array.dtype)
    return tuple(Packer(media).pack(ArrayList([array])).tolist())


def _assembler(field: Field, text_as_bytes: bool) -> Callable[..., Column]:
    """`_assemble` for one field. It holds the GIL for each batch, so the usual cases get a shorter one."""
    has_list, has_presence, shape = field.arity == "items", field.absence == "null", field.shape
    if field.media or field.steps or (field.dtype == "str" and not text_as_bytes):
        return partial(_assemble, field, text_as_bytes)
    has_strings = field.dtype in STRING_DTYPES

    def assemble(column: Any, entries: int, kindless: bool, layers: list[Array]) -> Any:
        if has_strings:
            column = BytesArray._of(column, (entries, *shape))
        if has_list:
            column = Ragged._of(column, layers[0])
        return Masked._of(column, layers[-1], kindless) if has_presence else column

    return assemble


def _assemble(
    field: Field, text_as_bytes: bool, values: Any, entries: int, kindless: bool, layers: list[Array]
) -> Column:
    column: Any = values
    media = field.media
    if (dtype := media._element if media else field.dtype) in STRING_DTYPES:
        strings = BytesArray._of(values, (entries, *((media._shape or ()) if media else field.shape)))
        column = strings.decode() if dtype == "str" and not text_as_bytes else strings
    if media and media._shape is None:
        sizes, *layers = layers
        column = Ragged._of(column, sizes) if media._is_ragged else _arrays(media, np.asarray(column), sizes)
    for depth, layer in enumerate(layers):
        if layer.dtype == np.bool_:
            column = Masked._of(column, layer, keeps_key=kindless and not field.steps)
        else:
            column = Ragged._of(column, layer, is_steps=depth > 0 or field.arity != "items")
            if field.padding and depth == 0:
                column = column.pad(*field.padding)
    return column  # type: ignore[no-any-return]


def _arrays(media: Media, values: Array, shapes: Array) -> Column:
    """For each array, `shapes` holds its rank and then its sizes."""
    if isinstance(media, Audio):
        _, frames, channels = shapes.astype(np.int64).reshape(-1, 3).T
        # A missing value has no channels.
        if len(counts := np.unique(channels[channels > 0])) <= 1:
            return Ragged._of(values.reshape(-1, int(counts.max(initial=1))), splits_of(frames))
    return ArrayList.cut(values, shapes.tolist())


def _join_composites(schema: Schema, batch: Batch) -> None:
    stored = dict(batch)
    batch.clear()
    batch.update({key: _joined(key, spec, stored) for key, spec in schema.items()})


def _joined(key: str, spec: Spec, stored: Batch) -> Any:
    if not isinstance(spec, Composite):
        return stored[key]
    components = spec._components(key).items()
    return spec._join(key, *(_joined(name, component, stored) for name, component in components))
