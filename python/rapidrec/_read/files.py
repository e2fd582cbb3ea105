"""The files of a dataset, and their index."""

from __future__ import annotations

import os
import threading
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .. import _native
from .._schema.inference import SchemaStats
from .._schema.partitions import partition_specs
from .._schema.specs import Schema
from .._storage.discovery import find_sources
from .._storage.names import PathLike
from .._storage.partitions import values_of
from .._storage.pipes import PipeSource, pipe_of
from .._storage.sampling import sample_stats

# Pickles name `ReadOptions` in this module.
from .._storage.snapshots import ReadOptions, snapshot_of
from .._util.arguments import thread_count
from .._util.errors import Error
from .indexing import Index, Need, found_table
from .skipped import SkippedLog, corruption_in_index

if TYPE_CHECKING:
    from .._index.format import IndexFile
    from .._storage.remote.location import Object

_MAX_SNAPSHOTS = 10
# A pipe's sample stays in memory until it is read again.
_MAX_PIPE_SAMPLE = 16 << 20


class FileSet:
    """A fixed list of files. It caches their index, and logs the corrupt data that was skipped in them.

    A file's id is its place in the original dataset's list. A subset keeps the ids, because cursors and
    random crops depend on them.
    """

    given_index: IndexFile | None = None
    """The index that the user gave, with an entry for each file. It fixes the numbering of the records."""
    storage_options: Mapping[str, Any] | None = None
    pipe: PipeSource | None = None
    """If it is set, it is the only file."""
    partition_keys: Sequence[str] = ()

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

    @classmethod
    def find(
        cls,
        source: Any,
        options: ReadOptions,
        index: PathLike | None,
        max_skipped: int | None,
        storage_options: Mapping[str, Any] | None,
    ) -> FileSet:
        """The files of a `Dataset`, which documents the arguments."""
        pipe, given = pipe_of(source), None
        paths, objects, keys = ([pipe.name], [None], []) if pipe else find_sources(source, storage_options)
        if index is not None:
            if pipe:
                pipe.refuse("an index")
            from .._index.matching import open_index

            # The index may lie among the data, under any name.
            if (given := open_index(index, storage_options)).path in paths:
                place = paths.index(given.path)
                del paths[place], objects[place]
        files = cls(paths, objects, options)
        files.pipe, files.partition_keys = pipe, keys
        files.storage_options, files.skipped.max_lost = storage_options and dict(storage_options), max_skipped
        if given:
            files._use_index(given)
        return files

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_index": None, "_locks": {}}

    @property
    def has_remote(self) -> bool:
        return any(self.objects)

    def partition_specs(self) -> Schema:
        return partition_specs(values_of(list(self.partition_keys), self.paths))

    def check_is_no_pipe(self, use: str) -> None:
        if self.pipe:
            self.pipe.refuse(use)

    def sample(self, size: int | None, threads: int, *, allow_corrupt: bool = False) -> SchemaStats:
        """What about `size` bytes of the records hold, or all of them."""
        if self.pipe and size is None:
            if not (start := self.sample(_MAX_PIPE_SAMPLE, threads, allow_corrupt=allow_corrupt)).records:
                return start
            self.pipe.refuse("inferring a schema from all its records")
        size = size and min(size, _MAX_PIPE_SAMPLE) if self.pipe else size
        return sample_stats(self.snapshot(), size, threads, allow_corrupt=allow_corrupt)

    def subset(self, ids: Iterable[int]) -> FileSet:
        """Some of the files, with an empty log."""
        kept = sorted(set(ids))
        places = [bisect_left(self.ids, file_id) for file_id in kept]
        subset = FileSet(
            [self.paths[n] for n in places], [self.objects[n] for n in places], self.options, kept
        )
        subset.skipped.max_lost = self.skipped.max_lost
        if given := self.given_index:
            subset.given_index = given._replace(
                entries=[given.entries[n] for n in places], sample=None, views={}
            )
        return subset

    def _use_index(self, index: IndexFile) -> None:
        from .._index.matching import for_files

        self.given_index = for_files(index, self.paths)
        # Taking a snapshot checks the sizes.
        self.snapshot()
        for path, entry in zip(self.paths, self.given_index.entries, strict=True):
            if entry.skipped and not self.options.skip:
                raise corruption_in_index(path, entry.skipped[0], index.path)
            self.skipped.add({**each, "path": path} for each in entry.skipped)

    def snapshot(self) -> _native.Files:
        """The files as they are now, all of one version. One pass reads from one snapshot."""
        if self.pipe:
            return self.pipe.snapshot(self.options)
        for _ in range(_MAX_SNAPSHOTS):
            try:
                snapshot = snapshot_of(self.paths, self.objects, self.options, self.ids)
            except FileNotFoundError as error:
                if not _returns_after_commit(error.filename):
                    raise
            else:
                if self.given_index:
                    from .._index.matching import check_sizes

                    check_sizes(self.given_index, self.paths, snapshot.sizes)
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
        is_usable = cached and cached.native and cached.process == os.getpid()
        return cached if cached and is_usable else self.index(self.snapshot(), threads)

    def index_after_touch(self, old: Index, threads: int | None) -> Index | None:
        """A new index, if the files differ from those of `old` in their times and in nothing else."""
        snapshot = self.snapshot()
        before, now = ([(size, inode) for size, _, inode in each.identities] for each in (old, snapshot))
        if old.identities == snapshot.identities or before != now:
            return None
        renewed = self.index(snapshot, threads)
        return renewed if renewed.records == old.records else None

    def without_given_index(self) -> FileSet:
        """The same files and log, with checksums on."""
        files = FileSet(self.paths, self.objects, self.options._replace(verify=True), self.ids)
        files.skipped = self.skipped
        return files

    def count(self, snapshot: _native.Files | None, threads: int | None) -> int:
        """The number of records. It builds the index, unless one was given or is cached."""
        self.check_is_no_pipe("counting its records first")
        snapshot = snapshot or self.snapshot()
        if self.given_index:
            self.skipped.check_limit()
            return self.latest_count(threads)
        if self._index is None and not self.options.skip:
            from .index import count_cached_streams

            if (records := count_cached_streams(snapshot, self.paths, self.options)) is not None:
                return records
        return self.index(snapshot, threads, "count").records

    def latest_count(self, threads: int | None) -> int:
        """As `count`, but it does not check whether the files have changed."""
        if self.given_index:
            return sum(entry.records for entry in self.given_index.entries)
        return self._index.records if self._index else self.count(None, threads)

    def with_known_tables(self, snapshot: _native.Files) -> _native.Files | None:
        """`snapshot` with its tables, if reading must go by them, or if they are at hand and are of use."""
        if self.given_index:
            return snapshot.with_tables(self.index(snapshot, None, "count").tables())
        cached = self._index
        if not (
            cached and (cached.identities, cached.version) == (snapshot.identities, snapshot.change_times)
        ):
            return None
        if cached.has_offsets:
            return None
        known = snapshot.with_tables(cached.tables())
        return None if known.has_stream() else known

    def index(self, snapshot: _native.Files, threads: int | None, need: Need = "records") -> Index:
        """The index of `snapshot`. It is built on first use, and again after the files change."""
        self.check_is_no_pipe("random access")
        # Each process has its own lock, because a fork may copy one that is held.
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            index, is_new = self._current_index(snapshot, thread_count(threads), need)
            if index.process != os.getpid():
                index = index.opened(snapshot)
            needs_offsets = need == "frames" or (need == "records" and index.native is None)
            if needs_offsets and not index.has_offsets:
                index = index.with_offsets(self._offsets(snapshot, index, thread_count(threads))).opened(
                    snapshot
                )
            self._index = index
            if is_new:
                self.skipped.add(each for found in index.found for each in found["skipped"])
            self.skipped.check_limit()
            return index

    def _current_index(self, snapshot: _native.Files, threads: int, need: Need) -> tuple[Index, bool]:
        """The cached index if it still holds, or else a new one. The flag says whether it is new."""
        version: object = snapshot.change_times
        if given := self.given_index:
            # The tables read windows from this version of the index, with this process's connections.
            version = (version, (index_file := given.snapshot()).identities, given.remote and os.getpid())
        if self._index and (self._index.identities, self._index.version) == (snapshot.identities, version):
            return self._index, False
        if given:
            tables = given.load_tables(index_file)
            self._check_compressions(tables, given.path)
            snapshot.with_tables(tables).check_footers()
            return Index.of(snapshot, version, list(map(found_table, tables))), True
        from .index import find_records

        wanted = "seekable blocks if compressed" if need == "blocks" else "blocks if compressed"
        return Index.of(
            snapshot, version, find_records(snapshot, self.paths, self.options, threads, wanted)
        ), True

    def _offsets(self, snapshot: _native.Files, index: Index, threads: int) -> list[_native._FoundRecords]:
        if self.given_index:
            return _native.find_offsets(
                snapshot.with_tables(index.tables()), range(len(self.paths)), threads, "frames"
            )
        from .index import find_records

        return find_records(snapshot, self.paths, self.options, threads, "frames")

    def _check_compressions(self, tables: Sequence[_native.BlockTable], index_path: str) -> None:
        for path, table in zip(self.paths, tables, strict=True):
            if table.records and self.options.compression not in ("auto", table.compression):
                raise Error(
                    f"{path}: the compression is {table.compression!r} according to {index_path}, but "
                    f"compression={self.options.compression!r} was given.",
                    path,
                )


def _returns_after_commit(path: str | None) -> bool:
    """Waits for a commit that is replacing the missing file `path`, and says whether the file exists now."""
    from .._storage.commits import finish_commits

    if path is None or not os.path.isdir(folder := os.path.dirname(path)):
        return False
    finish_commits(folder, [os.path.basename(path)])
    return os.path.exists(path)
