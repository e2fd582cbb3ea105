"""Finds and opens the files that a converter reads: local ones, URLs and standard input."""

import errno
import glob
import gzip
import io
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any, NamedTuple

from .. import _native
from .._storage.names import PathLike, is_url, local_path
from .._storage.snapshots import snapshot_of
from .._storage.standard_streams import is_standard
from .._util.extras import require

_REQUEST_LEN = 8 << 20
_ARROW_CODECS = {".bz2": "bz2", ".lz4": "lz4", ".zst": "zstd"}


class Input(NamedTuple):
    """A file that can be read more than once."""

    name: str
    open: Callable[[], IO[bytes]]

    @contextmanager
    def inflated(self) -> Iterator[Any]:
        suffix = os.path.splitext(self.name)[1].lower()
        with self.open() as file:
            if suffix in _ARROW_CODECS:
                yield require("pyarrow", "arrow").CompressedInputStream(file, _ARROW_CODECS[suffix])
            else:
                yield gzip.GzipFile(fileobj=file) if suffix == ".gz" else file

    @contextmanager
    def text(self, encoding: str = "utf-8", **options: Any) -> Iterator[io.TextIOWrapper]:
        """A byte order mark overrides `encoding`."""
        with self.inflated() as file:
            marked = json.detect_encoding(file.read(4))
        with self.inflated() as file:
            has_mark = marked in ("utf-8-sig", "utf-16", "utf-32")
            yield io.TextIOWrapper(file, marked if has_mark else encoding, **options)


def local_input(path: str, name: str | None = None) -> Input:
    return Input(name or path, lambda: open(path, "rb"))


@contextmanager
def inputs_of(source: PathLike, suffixes: tuple[str, ...]) -> Iterator[list[Input]]:
    """A file, the matches of a glob, or the files in a folder that have one of `suffixes`."""
    name = os.fsdecode(source)
    with ExitStack() as stack:
        if is_standard(source):
            found = [_copy_of(sys.stdin.buffer, "<stdin>", stack)]
        elif is_url(name):
            found = _remote_inputs(name, suffixes)
        elif os.path.isdir(name := local_path(name)):
            paths = glob.glob(os.path.join(glob.escape(name), "*"))
            found = [
                local_input(path) for path in paths if _has_suffix(path, suffixes) and os.path.isfile(path)
            ]
        elif os.path.exists(name) and not os.path.isfile(name):
            found = [_copy_of(stack.enter_context(open(name, "rb")), name, stack)]
        else:
            paths = [name] if os.path.exists(name) else glob.glob(name, recursive=True)
            if odd := [path for path in paths if not os.path.isfile(path)]:
                raise OSError(errno.EINVAL, "Not a regular file. Use a narrower glob", odd[0])
            found = list(map(local_input, paths))
        if not found:
            raise FileNotFoundError(errno.ENOENT, f"No {suffixes[0]} file found", name.partition("?")[0])
        yield sorted(found, key=lambda each: each.name)


def _has_suffix(name: str, suffixes: tuple[str, ...]) -> bool:
    return name.lower().removesuffix(".gz").endswith(suffixes)


def _copy_of(pipe: IO[bytes], name: str, stack: ExitStack) -> Input:
    """A column's kind may show only in the last row, so a converter may need a second pass."""
    path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory(prefix="rapidrec-")), "input")
    with open(path, "wb") as copy:
        shutil.copyfileobj(pipe, copy)
    return local_input(path, name)


def _remote_inputs(url: str, suffixes: tuple[str, ...]) -> list[Input]:
    from .._storage.remote.listing import objects_named

    def opened(name: str, remote: Any) -> IO[bytes]:
        return io.BufferedReader(_RemoteFile(snapshot_of([name], [remote])), 1 << 16)

    objects = objects_named(url, partial(_has_suffix, suffixes=suffixes))
    return [Input(each.location.url, partial(opened, each.location.url, each)) for each in objects]


class _RemoteFile(io.RawIOBase):
    """Its requests grow while it is read in order."""

    def __init__(self, snapshot: _native.Files) -> None:
        self._snapshot, self._position, self._start, self._fetched = snapshot, 0, 0, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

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
