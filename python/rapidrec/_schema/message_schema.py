"""The columns of a protobuf message: one for each scalar field, named by its path."""

import itertools
from collections.abc import Iterator
from typing import Any

from .._util.errors import SchemaError
from .derived import source_key_of
from .descriptors import TYPES, descriptor_of, label_of
from .inference import unknown_key
from .keys import FieldPath, MessageType
from .specs import STRING_DTYPES, Fixed, Nullable, Schema, Spec, Steps, VarLen, media_in, steps_of, with_key

_MAX_COLUMNS = 10_000
# As in the protobuf package.
_MAX_DEPTH = 100


def message_schema(message: MessageType, columns: list[str] | None, overrides: Schema) -> Schema:
    """`columns` are paths, their prefixes, or keys of `overrides`. With None, all the fields are read."""
    root = descriptor_of(message)
    given = {
        name: spec if _is_not_field(spec) else _spec_of(message, _path_of(name, spec), spec)
        for name, spec in overrides.items()
        if source_key_of(spec) is None
    }
    schema: Schema = {}
    for prefix in [""] if columns is None else columns:
        for name in [prefix] if prefix in overrides else _paths_under(root, prefix):
            if name in given or name not in overrides:
                schema[name] = given.get(name) or _spec_of(message, name)
    if not (schema := schema | given if columns is None else schema):
        raise SchemaError(f"{message.name} has no scalar field{f' under {columns}' if columns else ''}.")
    return schema


def other_fields(message: MessageType, schema: Schema) -> Schema:
    """The columns that `schema` leaves out, unless there are too many."""
    paths = list(itertools.islice(_leaves(descriptor_of(message), "", ()), _MAX_COLUMNS + 1))
    return (
        {}
        if len(paths) > _MAX_COLUMNS
        else {path: _spec_of(message, path) for path in paths if path not in schema}
    )


def fields_on(root: Any, path: str) -> list[Any]:
    """The descriptor of each field on `path`."""
    fields: list[Any] = []
    if len(names := path.split("/")) > _MAX_DEPTH:
        raise ValueError(f"a path of {len(names)} fields is past the limit of {_MAX_DEPTH}")
    for depth, name in enumerate(names):
        message = fields[-1].message_type if fields else root
        if message is None or name not in message.fields_by_name:
            known = ["/".join([*names[:depth], field.name]) for field in message.fields] if message else []
            where = message.full_name if message else f"the scalar {'/'.join(names[:depth])!r}"
            raise unknown_key("/".join(names[: depth + 1]), known, where)
        fields.append(message.fields_by_name[name])
    return fields


def _is_not_field(spec: Spec) -> bool:
    return not isinstance(spec.key, str | FieldPath | None)


def _path_of(name: str, spec: Spec) -> str:
    return spec.key.name if isinstance(spec.key, FieldPath) else str(spec.key or name)


def _paths_under(root: Any, prefix: str) -> list[str]:
    fields = fields_on(root, prefix := prefix.removesuffix("/")) if prefix else []
    if fields and not fields[-1].message_type:
        return [prefix]
    start = fields[-1].message_type if fields else root
    above = tuple(field.containing_type.full_name for field in fields)
    paths = list(itertools.islice(_leaves(start, prefix and f"{prefix}/", above), _MAX_COLUMNS + 1))
    if len(paths) > _MAX_COLUMNS:
        raise SchemaError(f"{start.full_name} has more than {_MAX_COLUMNS} scalar fields. Choose `columns`.")
    return paths


def _leaves(message: Any, prefix: str, above: tuple[str, ...]) -> Iterator[str]:
    """The paths of the scalar fields, except those inside a message of a type that is already on the path."""
    above = (*above, message.full_name)
    for field in message.fields:
        if field.message_type is None:
            yield prefix + field.name
        elif field.message_type.full_name not in above and len(above) < _MAX_DEPTH:
            yield from _leaves(field.message_type, f"{prefix}{field.name}/", above)


def _spec_of(message: MessageType, path: str, override: Spec | None = None) -> Spec:
    """Its wrappers are the layers that `rapidrec_core::message` gives the column."""
    fields = fields_on(descriptor_of(message), path)
    labels, dtype = list(map(label_of, fields)), TYPES[fields[-1].type][0]
    if not dtype:
        raise SchemaError(
            f"{path!r} is a message, so it takes no spec. Name one of its fields.", feature=path
        )
    item = _item_of(path, dtype, override) if override else Fixed(dtype)
    lists = [depth for depth, label in enumerate(labels) if label in ("repeated", "map")]
    if labels[-1] == "repeated":
        spec: Spec = VarLen(item.dtype if isinstance(item, Fixed) else item)
    else:
        spec = Nullable(item) if "optional" in labels[lists[-1] if lists else 0 :] else item
    for _ in range(len(lists) - (labels[-1] == "repeated")):
        spec = steps_of(spec)
    return with_key(spec, FieldPath(message, path))


def _item_of(path: str, dtype: str, override: Spec) -> Spec:
    """The spec of one value. The descriptor decides the nesting, so that of `override` does not matter."""
    while isinstance(override, Nullable | Steps):
        override = override.spec
    media, wanted = media_in(override), getattr(override, "dtype", None)
    has_options = any(
        getattr(each, name, None) is not None for each in (override, media) for name in ("default", "pad_to")
    )
    if media and dtype in STRING_DTYPES and not has_options:
        return with_key(media, None)
    has_shape = isinstance(override, Fixed | VarLen) and override.shape != ()
    is_same = wanted == dtype or (wanted in STRING_DTYPES and dtype in STRING_DTYPES)
    if is_same and not (media or has_options or has_shape):
        return Fixed(wanted)
    raise SchemaError(
        f"the field {path!r} holds {dtype}, so it cannot be read as {override}. A message's field takes no "
        "other type, shape, default or padding, except that bytes may be text or an array, such as Image.",
        feature=path,
    )
