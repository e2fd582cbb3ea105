"""Where each file's records start: from the cache, from an index file beside it, or from its headers.

An index is a uint64 array of the offset of each frame, then that of the end.
"""

import hashlib
import os
import struct
import tempfile
import time
import warnings
import zlib
from contextlib import suppress
from typing import Any

import numpy as np

from . import _native
from ._columns import Array
from ._sources import is_url

SLOW_SECONDS = 0.5
# Walking a smaller file costs about as much as opening its cached index.
SMALLEST_CACHED = 256 << 10
_SPOT_CHECKS = 64
_FRAME_OVERHEAD = 16

# Magic, version, the CRC-32 of the offsets, and the data file's size, time of change and inode.
_HEADER = struct.Struct("<8sIIQQQ")
_MAGIC, _VERSION = b"rapidrec", 1


def indexes_of(
    files: _native.Files, paths: list[str], options: str, skip: bool, threads: int
) -> tuple[list[Array], list[tuple[int, int]], list[tuple[Any, ...]]]:
    """The indexes; and with `skip`, the entries that stand for damage, and that damage.

    `options` names whatever else decides how the files are split into records.
    """
    identities = files.identities
    # Damage can come without a change of size or time, so skipping trusts no stored index.
    entries = [
        _cache_entry(path, options) if size >= SMALLEST_CACHED and not skip else None
        for path, (size, _, _) in zip(paths, identities, strict=True)
    ]
    found: dict[int, Array] = {}
    for number, (path, entry, identity) in enumerate(
        () if skip else zip(paths, entries, identities, strict=True)
    ):
        index = _load(entry, identity) if entry else None
        if (index := _from_neighbour(path, identity[0]) if index is None else index) is not None:
            found[number] = index

    missing, start = [number for number in range(len(paths)) if number not in found], time.monotonic()
    built, gaps, losses = _native.build_indexes(files, missing, threads)
    is_slow = time.monotonic() - start >= SLOW_SECONDS
    for number in reversed(missing):
        # The copy leaves the builder's spare room behind.
        found[number] = built.pop().copy()
        if is_slow and (entry := entries[number]):
            _store(entry, identities[number], found[number])
    return [found[number] for number in range(len(paths))], gaps, losses


def _cache_entry(path: str, options: str) -> str:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.environ.get("RAPIDREC_CACHE") or os.path.join(base, "rapidrec")
    name = hashlib.sha256(
        os.fsencode(path if is_url(path) else os.path.realpath(path)) + b"\0" + options.encode()
    ).hexdigest()[:32]
    return os.path.join(folder, f"{name}.index")


def _header(identity: tuple[int, int, int], index: Array) -> bytes:
    return _HEADER.pack(_MAGIC, _VERSION, zlib.crc32(index.data), *identity)


def _load(entry: str, identity: tuple[int, int, int]) -> Array | None:
    with suppress(OSError), open(entry, "rb") as file:
        header, index = file.read(_HEADER.size), np.fromfile(file, dtype=np.uint64)
        if len(index) and header == _header(identity, index):
            return index
    return None


def _store(entry: str, identity: tuple[int, int, int], index: Array) -> None:
    """Racing processes each rename a whole entry into place. An unwritable cache is done without."""
    with suppress(OSError):
        os.makedirs(os.path.dirname(entry), exist_ok=True)
        with tempfile.TemporaryDirectory(dir=os.path.dirname(entry)) as folder:
            with open(draft := os.path.join(folder, "index"), "wb") as file:
                file.write(_header(identity, index))
                file.write(index.data)
            os.replace(draft, entry)


def _from_neighbour(path: str, size: int) -> Array | None:
    """The index in a file that DALI or the `tfrecord` package made, if it fits the data."""
    for stem in dict.fromkeys([path, os.path.splitext(path)[0]]):
        for name in filter(os.path.isfile, (stem + suffix for suffix in (".idx", ".index", ".tfindex"))):
            with suppress(OSError, ValueError), warnings.catch_warnings(action="ignore"):
                starts, sizes = np.loadtxt(name, dtype=np.uint64, ndmin=2).T
                index = np.append(starts, np.uint64(size))
                is_chain = index[0] == 0 and np.array_equal(np.diff(index), sizes)
                if is_chain and (sizes <= size).all() and _headers_agree(path, starts, sizes):
                    return index
    return None


def _headers_agree(path: str, starts: Array, sizes: Array) -> bool:
    """Checks some records now. Each of the others is checked when it is read."""
    with open(path, "rb", buffering=0) as file:
        for record in np.linspace(0, len(starts) - 1, min(len(starts), _SPOT_CHECKS), dtype=int):
            file.seek(int(starts[record]))
            if int.from_bytes(file.read(8), "little") + _FRAME_OVERHEAD != sizes[record]:
                return False
    return True
