"""Finds the frame offsets of files: in the cache, in another tool's index file, or by reading the headers.

A file's offsets are a uint64 array of where each frame starts, then where the last one ends.
"""

from __future__ import annotations

import hashlib
import os
import struct
import tempfile
import time
import warnings
import zlib
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from .. import _native
from .._columns import Array
from .._storage.names import is_url

SLOW_SECONDS = 0.5
# Scanning a smaller file costs about as much as opening its cached index.
MIN_CACHED_BYTES = 256 << 10
_SPOT_CHECKS = 64
_FRAME_OVERHEAD = 16

# Magic, version, the CRC-32 of the offsets, and the data file's size, modification time and inode.
_HEADER = struct.Struct("<8sIIQQQ")
_MAGIC, _VERSION = b"rapidrec", 1


def load_offsets(
    snapshot: _native.Files, paths: Sequence[str], variant: str, skip: bool, threads: int
) -> _native._FoundOffsets:
    """The offsets of every file. `variant` names the options that decide how a file splits into records."""
    identities, change_times = snapshot.identities, snapshot.change_times
    entries: dict[int, str] = {}
    offsets: dict[int, Array] = {}
    # A file can be corrupted without a change of size or time, so skipping trusts no stored index.
    if not skip:
        for place, (path, identity) in enumerate(zip(paths, identities, strict=True)):
            stored, size = None, identity[0]
            if size >= MIN_CACHED_BYTES:
                entries[place] = _cache_entry(path, variant)
                stored = _load(entries[place], identity, change_times[place])
            if stored is None:
                stored = _from_index_file(path, size)
            if stored is not None:
                offsets[place] = stored

    missing, start = [place for place in range(len(paths)) if place not in offsets], time.monotonic()
    found = _native.find_offsets(snapshot, missing, threads)
    is_slow = time.monotonic() - start >= SLOW_SECONDS
    for place in reversed(missing):
        # Copying frees the spare capacity of the native buffer.
        offsets[place] = found["offsets"].pop().copy()
        if is_slow and place in entries:
            _store(entries[place], identities[place], change_times[place], offsets[place])
    found["offsets"] = [offsets[place] for place in range(len(paths))]
    return found


def _cache_entry(path: str, variant: str) -> str:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.environ.get("RAPIDREC_CACHE") or os.path.join(base, "rapidrec")
    name = hashlib.sha256(
        os.fsencode(path if is_url(path) else os.path.realpath(path)) + b"\0" + variant.encode()
    ).hexdigest()[:32]
    return os.path.join(folder, f"{name}.index")


def _header(identity: _native._Identity, index: Array) -> bytes:
    return _HEADER.pack(_MAGIC, _VERSION, zlib.crc32(index.data), *identity)


def _load(entry: str, identity: _native._Identity, change_time: int) -> Array | None:
    with suppress(OSError), open(entry, "rb") as file:
        # A copy can keep a file's size, modification time and inode, but not its time of change.
        if os.fstat(file.fileno()).st_mtime_ns < change_time:
            return None
        header, index = file.read(_HEADER.size), np.fromfile(file, dtype=np.uint64)
        if len(index) and header == _header(identity, index):
            return index
    return None


def _store(entry: str, identity: _native._Identity, change_time: int, index: Array) -> None:
    """Writes an entry atomically, because other processes may write it too. Failures are ignored."""
    with suppress(OSError):
        os.makedirs(os.path.dirname(entry), exist_ok=True)
        with tempfile.TemporaryDirectory(dir=os.path.dirname(entry)) as folder:
            with open(draft := os.path.join(folder, "index"), "wb") as file:
                file.write(_header(identity, index))
                file.write(index.data)
            # The data's clock may be another host's, so it dates the entry. Some file systems round down.
            for stamp in (change_time, change_time + 2 * 10**9):
                os.utime(draft, ns=(time.time_ns(), stamp))
                if os.stat(draft).st_mtime_ns >= change_time:
                    break
            os.replace(draft, entry)


def _from_index_file(path: str, size: int) -> Array | None:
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
