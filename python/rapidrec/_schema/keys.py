"""Where a column comes from, if that is not a feature of an Example. Each can be the `key` of a spec."""

from typing import NamedTuple, TypeAlias


class WholeRecord(NamedTuple):
    """The payload itself."""

    name: str = ""


class PartitionKey(NamedTuple):
    """The value in a folder named `name=value`."""

    name: str


class MessageType(NamedTuple):
    """A protobuf message, in a form that can be pickled."""

    name: str
    files: tuple[bytes, ...]
    """Each `FileDescriptorProto` that it needs, after those which that one imports."""

    def __repr__(self) -> str:
        return self.name


class FieldPath(NamedTuple):
    """A scalar field of a message."""

    message: MessageType
    name: str

    def __repr__(self) -> str:
        return f"<field {self.name} of {self.message.name}>"


Key: TypeAlias = str | WholeRecord | PartitionKey | FieldPath | None


def source_of(key: Key) -> str:
    """Which native stage reads it."""
    return {WholeRecord: "payload", PartitionKey: "partition", FieldPath: "message"}.get(type(key), "feature")
