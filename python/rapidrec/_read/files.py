"""The files of a dataset, and their index."""

from __future__ import annotations

import os
import threading
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _native
from .._columns import Array
from .._util.arguments import thread_count
from .._util.errors import Error
from .skipped import SkippedLog

if TYPE_CHECKING:
    from .._storage.remote.location import ConnectedObject, Object

END_OF_FILE = 2**64 - 1
_MAX_SNAPSHOTS = 10


class ReadOptions(NamedTuple):
    """The arguments of `Dataset` that apply to each file."""

    compression: str
    verify: bool
    mmap: bool
    skip: bool


class FileRange(NamedTuple):
    """The records of one file whose frames start from `offset` up to `end`. Job manifests store this."""

    file: int
    """The file's id."""
    offset: int = 0
    """A frame boundary."""
    record: int = 0
    """How many records of the file come before `offset`."""
    end: int = END_OF_FILE


class Index(NamedTuple):
    """Where the records of some files are."""

    identities: Sequence[_native._Identity]
    """The versions of the files that it describes."""
    change_times: Sequence[int]
    offsets: list[Array]
    """For each file, where each frame starts, then where the last one ends."""
    skipped_entries: list[tuple[int, int]]
    """The file's place and the record number of each entry in `offsets` that is a corrupt range."""
    records: int
    native: _native.RecordIndex
    process: int
    """The id of the process that made `native`, which a forked child must not use."""


class FileSet:
    """A fixed list of files. It caches their index, and logs the corrupt data that was skipped in them.

    A file's id is its place in the original dataset's list. A subset keeps the ids, because cursors and
    random crops depend on them.
    """

    def __init__(
        self,
        paths: Sequence[str],
        objects: Sequence[Object | None],
        options: ReadOptions,
        ids: Sequence[int] | None = None,
    ) -> None:
        self.paths, self.objects, self.options = paths, objects, options
        self.ids = range(len(paths)) if ids is None else ids
        self.skipped = SkippedLog()
        # The keys that `absent_keys.py` has checked, and whether a whole pass had been read then.
        self.settled_keys: dict[str, bool] = {}
        self._index: Index | None = None
        self._locks: dict[int, threading.Lock] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_index": None, "_locks": {}}

    @property
    def has_remote(self) -> bool:
        return any(self.objects)

    def subset(self, ids: Iterable[int]) -> FileSet:
        """Some of the files, with an empty log."""
        kept = sorted(set(ids))
        places = [bisect_left(self.ids, file_id) for file_id in kept]
        return FileSet([self.paths[n] for n in places], [self.objects[n] for n in places], self.options, kept)

    def snapshot(self) -> _native.Files:
        """The files as they are now, all of one version. One pass reads from one snapshot."""
        objects: Sequence[ConnectedObject | None] = [None] * len(self.paths)
        if self.has_remote:
            from .._storage.remote.location import connect_objects

            objects = connect_objects(self.objects)
        for _ in range(_MAX_SNAPSHOTS):
            try:
                snapshot = _native.Files(self.ids, self.paths, objects, self.options)
            except FileNotFoundError as error:
                if not _returns_after_commit(error.filename):
                    raise
            else:
                if snapshot.are_one_version():
                    return snapshot
        path = self.paths[0]
        raise Error(f"{path}: the files keep being replaced. Read them when that has ended.", path)

    def are_streams(self, snapshot: _native.Files) -> bool:
        """Whether any file is compressed or remote, which makes random access slow."""
        return self.has_remote or set(snapshot.compressions()) != {"none"}

    def latest_index(self, threads: int | None) -> Index:
        """The cached index, without checking whether the files have changed."""
        cached = self._index
        return cached if cached and cached.process == os.getpid() else self.index(self.snapshot(), threads)

    def index_after_touch(self, old: Index, threads: int | None) -> Index | None:
        """A new index, if the files differ from those of `old` in their times and in nothing else."""
        snapshot = self.snapshot()
        before, now = ([(size, inode) for size, _, inode in each.identities] for each in (old, snapshot))
        if old.identities == snapshot.identities or before != now:
            return None
        renewed = self.index(snapshot, threads)
        return renewed if renewed.records == old.records else None

    def index(self, snapshot: _native.Files, threads: int | None) -> Index:
        """The index of `snapshot`. It is built on first use, and again after the files change."""
        process, identities, change_times = os.getpid(), snapshot.identities, snapshot.change_times
        # Each process has its own lock, because a fork may copy one that is held.
        with self._locks.setdefault(process, threading.Lock()):
            cached, skipped = self._index, []
            if cached and (cached.identities, cached.change_times) == (identities, change_times):
                if cached.process == process:
                    return cached
                offsets, skipped_entries = cached.offsets, cached.skipped_entries
            else:
                from .index import load_offsets

                # The text of these options is in the names of cached indexes, so it must not change.
                variant = repr((self.options.compression, self.options.verify))
                found = load_offsets(snapshot, self.paths, variant, self.options.skip, thread_count(threads))
                offsets, skipped_entries = found["offsets"], found["skipped_entries"]
                skipped = found["skipped"]
            native = _native.RecordIndex(snapshot, offsets, skipped_entries, _fits_in_memory(snapshot))
            records = sum(len(each) - 1 for each in offsets) - len(skipped_entries)
            self._index = Index(identities, change_times, offsets, skipped_entries, records, native, process)
            self.skipped.add(skipped)
            return self._index


def _returns_after_commit(path: str | None) -> bool:
    """Waits for a commit that is replacing the missing file `path`, and says whether the file exists now."""
    from .._storage.commits import finish_commits

    if path is None or not os.path.isdir(folder := os.path.dirname(path)):
        return False
    finish_commits(folder, [os.path.basename(path)])
    return os.path.exists(path)


def _fits_in_memory(snapshot: _native.Files) -> bool:
    """Whether to map files for random access.

    A mapping loads megabytes around each record, which is wasted if the page cache cannot keep them.
    """
    if not hasattr(os, "sysconf"):
        return True
    return sum(snapshot.sizes) < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
