"""Describes the wanted fields of a message to the native decoder."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .descriptors import TYPES, closed_enum_of, descriptor_of, label_of
from .keys import MessageType
from .specs import STRING_DTYPES


class NativeField(NamedTuple):
    """`rapidrec_core::message::Field` documents the attributes."""

    path: str
    number: int
    stored_as: str
    label: str
    oneof: int | None
    closed_enum: list[int] | None
    default: bytes
    columns: list[int]
    fields: list[NativeField]


class NativeMessage(NamedTuple):
    name: str
    fields: list[NativeField]
    places: list[int]
    """The place in the batch of each of its columns."""


class _Wanted(NamedTuple):
    column: int
    names: list[str]
    """The rest of its path."""
    is_text: bool


def native_message(message: MessageType, columns: Sequence[tuple[int, str, str]]) -> NativeMessage:
    """Each of `columns` has its place in the batch, its path and its dtype."""
    wanted = [
        _Wanted(number, path.split("/"), dtype == "str") for number, (_, path, dtype) in enumerate(columns)
    ]
    fields = _fields_of(descriptor_of(message), "", wanted)
    return NativeMessage(message.name, fields, [place for place, _, _ in columns])


def _fields_of(message: Any, prefix: str, wanted: list[_Wanted]) -> list[NativeField]:
    by_name: dict[str, list[_Wanted]] = {}
    for each in wanted:
        by_name.setdefault(each.names[0], []).append(each._replace(names=each.names[1:]))
    oneofs = [message.fields_by_name[name].containing_oneof for name in by_name]
    deciding = {field.name for oneof in filter(None, oneofs) for field in oneof.fields}
    if wanted and message.GetOptions().map_entry:
        deciding = {"key", "value"}
    listed = (field for field in message.fields if field.name in by_name or field.name in deciding)
    return [_field_of(field, prefix + field.name, by_name.get(field.name, [])) for field in listed]


def _field_of(field: Any, path: str, wanted: list[_Wanted]) -> NativeField:
    (dtype, stored_as), label, oneof = TYPES[field.type], label_of(field), field.containing_oneof
    default = field.default_value if dtype and label != "repeated" else b""
    if not isinstance(default, bytes):
        default = default.encode() if dtype in STRING_DTYPES else np.array(default, dtype).tobytes()
    return NativeField(
        path,
        field.number,
        "text" if dtype and any(each.is_text for each in wanted) else stored_as,
        label,
        oneof and oneof.index,
        closed_enum_of(field),
        default,
        [each.column for each in wanted] if dtype else [],
        [] if dtype else _fields_of(field.message_type, f"{path}/", wanted),
    )
