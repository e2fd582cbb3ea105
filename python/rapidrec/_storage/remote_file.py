"""A remote file of any format, as a Python file."""

import io
import os
from typing import IO, Any

from .. import _native
from .remote.location import Object
from .snapshots import snapshot_of

_REQUEST_LEN = 8 << 20


def open_object(remote: Object) -> IO[bytes]:
    return io.BufferedReader(_RemoteFile(snapshot_of([remote.location.url], [remote])), 1 << 16)


class _RemoteFile(io.RawIOBase):
    """Its requests grow while it is read in order."""

    def __init__(self, snapshot: _native.Files) -> None:
        self._snapshot, self._position, self._start, self._fetched = snapshot, 0, 0, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readall(self) -> bytes:
        start, self._position = self._position, max(self._position, self._snapshot.sizes[0])
        return self._snapshot.read(start, self._position)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._snapshot.sizes[0])[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if not 0 <= (skip := self._position - self._start) < len(self._fetched):
            ahead = min(4 * skip, _REQUEST_LEN) if skip == len(self._fetched) else 0
            self._start, skip = self._position, 0
            self._fetched = self._snapshot.read(self._start, self._start + max(len(buffer), ahead))
        piece = memoryview(self._fetched)[skip : skip + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)
