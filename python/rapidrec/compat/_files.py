"""Reading and writing files."""

import glob as _glob
import os
import threading
import weakref
import zlib
from dataclasses import dataclass
from typing import Any, BinaryIO, Self

from .. import _native
from .._storage.names import local_path
from ._tensor import Tensor, one_string, tensor

_WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}


def path_of(name: Any) -> str:
    return os.fsdecode(name if isinstance(name, str | os.PathLike) else one_string(name, "a file name"))


def read_file(filename: Any, name: str | None = None) -> Tensor:
    """Reads a whole local file into a scalar string tensor."""
    with open(local_path(path_of(filename)), "rb") as file:
        return tensor(file.read())


def glob(pattern: Any) -> list[str]:
    """The sorted local paths that match a pattern, or any of several."""
    patterns = pattern if isinstance(pattern, list | tuple) else [pattern]
    return [path for each in patterns for path in sorted(_glob.glob(local_path(path_of(each))))]


@dataclass
class TFRecordOptions:
    """How `TFRecordWriter` compresses. Only `compression_type` and `compression_level` have an effect."""

    compression_type: str | None = None
    flush_mode: int | None = None
    input_buffer_size: int | None = None
    output_buffer_size: int | None = None
    window_bits: int | None = None
    compression_level: int | None = None
    compression_method: int | None = None
    mem_level: int | None = None
    compression_strategy: int | None = None

    def __post_init__(self) -> None:
        if self.compression_type not in (None, "", *_WINDOW_BITS):
            raise ValueError(f"compression_type must be 'GZIP', 'ZLIB' or '', not {self.compression_type!r}")


class TFRecordWriter:
    """Writes directly to `path`, replacing any file there. Records are kept even if it is never closed.

    Unlike `rapidrec.Writer`, it leaves an incomplete file if the program fails.
    """

    def __init__(self, path: Any, options: TFRecordOptions | str | None = None) -> None:
        options = options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)
        self._compressor, self._lock = None, threading.Lock()
        if options.compression_type:
            level = -1 if options.compression_level is None else options.compression_level
            self._compressor = zlib.compressobj(level, wbits=_WINDOW_BITS[options.compression_type])
        # Remove the old file instead of truncating it, so that its current readers can finish.
        if os.path.isfile(target := os.path.realpath(local_path(path_of(path)))):
            os.remove(target)
        self._file = open(target, "wb")  # noqa: SIM115
        self._finish = weakref.finalize(self, _finish, self._file, self._compressor, os.getpid())

    def write(self, record: Any) -> None:
        """Adds one record."""
        frame = _native.frame(record if isinstance(record, bytes) else one_string(record, "record"))
        self._put(frame, zlib.Z_NO_FLUSH)

    def flush(self) -> None:
        """Makes all records written so far visible to readers."""
        self._put(b"", zlib.Z_SYNC_FLUSH)

    def _put(self, data: bytes, flush_mode: int) -> None:
        with self._lock:
            if self._file.closed:
                raise ValueError(f"the writer of {self._file.name} is closed")
            if self._compressor:
                data = self._compressor.compress(data) + self._compressor.flush(flush_mode)
            # Always flush, because a forked child would write any buffered bytes a second time.
            self._file.write(data)
            self._file.flush()

    def close(self) -> None:
        """Finishes and closes the file. Closing again does nothing."""
        with self._lock:
            self._finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _finish(file: BinaryIO, compressor: Any, owner: int) -> None:
    with file:
        if compressor and owner == os.getpid():
            file.write(compressor.flush())
