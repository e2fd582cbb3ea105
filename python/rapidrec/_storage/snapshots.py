"""The arguments with which native code opens files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from .. import _native

if TYPE_CHECKING:
    from .remote.location import ConnectedObject, Object

END_OF_FILE = 2**64 - 1


class ReadOptions(NamedTuple):
    """The arguments of `Dataset` that apply to each file."""

    compression: str = "auto"
    verify: bool = True
    mmap: bool = True
    skip: bool = False


class FileRange(NamedTuple):
    """The records of one file whose frames start from `offset` up to `end`. Job manifests store this."""

    file: int
    """The file's id."""
    offset: int = 0
    """A frame boundary."""
    record: int = 0
    """How many records of the file come before `offset`."""
    end: int = END_OF_FILE


def snapshot_of(
    paths: Sequence[str],
    objects: Sequence[Object | None] = (),
    options: ReadOptions | None = None,
    ids: Sequence[int] | None = None,
) -> _native.Files:
    """The files as they are now. Without `objects`, all are local."""
    connected: Sequence[ConnectedObject | None] = [None] * len(paths)
    if any(objects):
        from .remote.location import connect_objects

        connected = connect_objects(objects)
    return _native.Files(
        range(len(paths)) if ids is None else ids, paths, connected, options or ReadOptions()
    )
