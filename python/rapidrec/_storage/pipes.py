"""A pipe or an open file as a source. It is read once, in order."""

from __future__ import annotations

import io
import os
import select
import stat
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn

from .. import _native
from .._util.errors import Error
from .names import is_url, local_path
from .snapshots import ReadOptions

_READ_LEN = 1 << 20


class SecondPassError(Error, TypeError):
    """It is a TypeError, because `list(dataset)` asks for a length and goes on only after one of those."""


class PipeSource:
    """A thread copies the bytes to the native reader, from the first read on."""

    def __init__(self, name: str, file: Any | None) -> None:
        """Without a `file`, `name` is opened."""
        self.name, self._pipe, self._process = name, _native.Pipe(), os.getpid()
        self._feeder = threading.Thread(
            target=_feed, args=(self._pipe, name, file), name="rapidrec", daemon=True
        )
        self._start, self._only_pass = threading.Lock(), threading.Lock()
        weakref.finalize(self, self._pipe.end, "its dataset was deleted.")

    def __reduce__(self) -> NoReturn:
        self.refuse("pickling")

    def refuse(self, what: str) -> NoReturn:
        raise SecondPassError(
            f"{self.name} is a pipe or an open file, which is read only once and in order, so {what} is not "
            "possible. Save it to a file, and give the path.",
            self.name,
        )

    def snapshot(self, options: ReadOptions) -> _native.Files:
        if self._process != os.getpid():
            self.refuse("reading it in another process")
        if self._only_pass.locked():
            self.refuse("a second pass")
        if self._start.acquire(blocking=False):
            self._feeder.start()
        return _native.Files.of_pipe(self.name, self._pipe, options)

    def start_pass(self) -> None:
        """Until this call, what has been read is kept, so that a schema can be inferred from it."""
        if not self._only_pass.acquire(blocking=False):
            self.refuse("a second pass")
        self._pipe.start_last_pass()


def pipe_of(source: Any) -> PipeSource | None:
    """`source` as a pipe, if it is an open file or names a pipe."""
    if isinstance(source, list | tuple) and len(source) == 1:
        [source] = source
    if isinstance(source, str | bytes | os.PathLike):
        with suppress(OSError):
            name = os.fsdecode(source)
            if not is_url(name) and stat.S_ISFIFO(os.stat(path := local_path(name)).st_mode):
                return PipeSource(os.path.abspath(path), None)
    # A text file is an iterable of paths.
    elif hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        own = getattr(source, "name", None)
        return PipeSource(own if isinstance(own, str) else f"<{type(source).__name__}>", source)
    return None


def _feed(pipe: _native.Pipe, name: str, file: Any | None) -> None:
    try:
        pieces = _pieces_of_path(name) if file is None else _pieces_of(file)
        while pipe.wait_for_room() and (piece := next(pieces, None)) is not None:
            pipe.push(piece)
        pipe.end(None)
    except BaseException as error:
        pipe.end(f"reading it failed ({type(error).__name__}: {error}).")


def _pieces_of_path(path: str) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        yield from _pieces_of(file)


def _pieces_of(file: Any) -> Iterator[bytes]:
    raw = getattr(file, "raw", file)
    can_wait = os.name == "posix" and isinstance(raw, io.FileIO) and not raw.seekable()
    while True:
        # If Python exits while a thread waits inside a buffered read of standard input, it aborts.
        if can_wait:
            select.select([raw], [], [])
        piece = (file.read1 if can_wait and raw is not file else file.read)(_READ_LEN)
        if not isinstance(piece, bytes | bytearray | memoryview):
            raise TypeError(f"it gave {type(piece).__name__}, so it is not a blocking binary file")
        if not piece:
            return
        yield bytes(piece)
