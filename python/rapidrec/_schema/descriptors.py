"""Protobuf descriptors: taking them from users, and what every supported protobuf version says of a field."""

import functools
from collections.abc import Iterable
from typing import Any

from google.protobuf import descriptor, descriptor_pb2, descriptor_pool
from google.protobuf.message import DecodeError

from .._util.errors import suggestion
from .keys import MessageType

_Field = descriptor.FieldDescriptor
# The dtype of each type's column, and how the core reads it.
TYPES = {
    _Field.TYPE_BOOL: ("bool", "bool"),
    _Field.TYPE_INT32: ("int32", "varint32"),
    _Field.TYPE_ENUM: ("int32", "varint32"),
    _Field.TYPE_UINT32: ("uint32", "varint32"),
    _Field.TYPE_INT64: ("int64", "varint64"),
    _Field.TYPE_UINT64: ("uint64", "varint64"),
    _Field.TYPE_SINT32: ("int32", "sint32"),
    _Field.TYPE_SINT64: ("int64", "sint64"),
    _Field.TYPE_FLOAT: ("float32", "fixed32"),
    _Field.TYPE_FIXED32: ("uint32", "fixed32"),
    _Field.TYPE_SFIXED32: ("int32", "fixed32"),
    _Field.TYPE_DOUBLE: ("float64", "fixed64"),
    _Field.TYPE_FIXED64: ("uint64", "fixed64"),
    _Field.TYPE_SFIXED64: ("int64", "fixed64"),
    _Field.TYPE_BYTES: ("bytes", "bytes"),
    _Field.TYPE_STRING: ("str", "bytes"),
    _Field.TYPE_MESSAGE: ("", "message"),
    _Field.TYPE_GROUP: ("", "group"),
}


def message_type(message: Any) -> MessageType:
    """`message` is a class, one of its instances, or its descriptor."""
    described = getattr(message, "DESCRIPTOR", message)
    if not isinstance(described, descriptor.Descriptor):
        raise TypeError(f"message must be a protobuf message class or its descriptor, not {message!r}")
    files: dict[str, bytes] = {}

    def add(file: Any) -> None:
        if file.name not in files:
            for imported in file.dependencies:
                add(imported)
            files[file.name] = file.serialized_pb

    add(described.file)
    return MessageType(described.full_name, tuple(files.values()))


@functools.lru_cache(16)
def descriptor_of(message: MessageType) -> Any:
    return _pool_of(message.files).FindMessageTypeByName(message.name)


def _pool_of(files: Iterable[bytes]) -> Any:
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.AddSerializedFile(file)
    return pool


def find_in_set(path: str, name: str) -> Any:
    """The descriptor of a message in a `FileDescriptorSet`. `name` may leave out the package."""
    with open(path, "rb") as stored:
        try:
            files = descriptor_pb2.FileDescriptorSet.FromString(stored.read()).file
            pool = _pool_of(file.SerializeToString() for file in files)
        except (DecodeError, TypeError) as error:
            raise ValueError(
                f"{path} is not a complete descriptor set ({error}). Make one with "
                "`protoc --include_imports --descriptor_set_out=OUT FILE.proto`."
            ) from None
    known = [each for file in files for each in _names_in(file.message_type, file.package)]
    found = [name] if name in known else [each for each in known if each.endswith(f".{name}")]
    if len(found) != 1:
        advice = f" Name one of: {', '.join(found)}" if found else suggestion(name, known)
        raise ValueError(f"{path} has {len(found) or 'no'} messages named {name!r}.{advice}")
    return pool.FindMessageTypeByName(found[0])


def _names_in(messages: Iterable[Any], scope: str) -> Iterable[str]:
    for message in messages:
        yield (name := f"{scope}.{message.name}".lstrip("."))
        yield from _names_in(message.nested_type, name)


def label_of(field: Any) -> str:
    """As `rapidrec_core::message::Label`."""
    if field.is_repeated if hasattr(field, "is_repeated") else field.label == _Field.LABEL_REPEATED:
        return "map" if field.message_type and field.message_type.GetOptions().map_entry else "repeated"
    # A map's entry always has a key and a value.
    return (
        "optional" if field.has_presence and not field.containing_type.GetOptions().map_entry else "implicit"
    )


def closed_enum_of(field: Any) -> list[int] | None:
    enum = field.enum_type
    is_closed = enum and (enum.is_closed if hasattr(enum, "is_closed") else enum.file.syntax == "proto2")
    return sorted({value.number for value in enum.values}) if is_closed else None
