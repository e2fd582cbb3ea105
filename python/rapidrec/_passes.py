"""The files of a data set, and passes over them."""

import os
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from . import _native
from ._arguments import thread_count
from ._columns import Array
from ._skipped import Losses, SkippingReader

if TYPE_CHECKING:
    from ._remote.location import Object

Cursor: TypeAlias = tuple[int, int, int]
"""A file's number, an offset in it, and how many of its records come before."""
Stretch: TypeAlias = tuple[int, int, int, int]
"""A cursor, and the offset before which the last record starts."""
WHOLE_FILE = 2**64 - 1
Reader: TypeAlias = _native.Reader | SkippingReader


class Pass(NamedTuple):
    """What one reader reads."""

    threads: int
    batch_size: int | None = None
    """None ends batches wherever is efficient."""
    seed: int = 0
    epoch: int = 0
    shuffle: bool = False
    shuffle_buffer: int | None = None
    rank: int = 0
    world_size: int = 1
    remainder: str = "keep"
    worker: int = 0
    workers: int = 1
    """A rank's readers take its batches in turn."""
    number_rows: bool = False
    prefetch: int | None = None
    position: int = 0
    """How many records of the order all ranks together have already consumed."""
    cursor: Cursor | None = None
    """The same place in the files, if that is known."""
    selection: Array | None = None
    """The record of each row, as uint64."""
    stretches: Sequence[Stretch] | None = None
    """Read only these, in file order."""
    streams: bool = True
    """Whether to read the files from start to end, instead of through the catalog."""
    catalog: _native.Catalog | None = None


class _Indexed(NamedTuple):
    identities: Sequence[tuple[int, int, int]]
    indexes: list[Array]
    gaps: list[tuple[int, int]]
    """The file and number of each entry that stands for damage."""
    records: int
    catalog: _native.Catalog
    process: int


class FileSet:
    """Paths and how to read them. Their index is made on first need, and again if they change."""

    def __init__(
        self,
        paths: list[str],
        objects: "list[Object | None]",
        compression: str,
        verify: bool,
        mmap: bool,
        skip: bool,
    ) -> None:
        self.paths, self.objects, self.skips, self.losses = paths, objects, skip, Losses()
        self._options = (compression, verify, mmap, skip)
        self._indexed: _Indexed | None = None
        self._locks: dict[int, threading.Lock] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_indexed": None, "_locks": {}}

    def snapshot(self) -> _native.Files:
        if not any(self.objects):
            return _native.Files(self.paths, [None] * len(self.paths), *self._options)
        from ._remote.location import native_objects

        return _native.Files(self.paths, native_objects(self.objects), *self._options)

    def subset(self, numbers: Sequence[int]) -> "FileSet":
        return FileSet([self.paths[n] for n in numbers], [self.objects[n] for n in numbers], *self._options)

    def are_streams(self, files: _native.Files) -> bool:
        """Whether any is compressed or remote, so that only reading from start to end is cheap."""
        return any(self.objects) or set(files.compressions()) != {"none"}

    def indexed(self, threads: int | None, files: _native.Files | None = None) -> _Indexed:
        """The index of `files`, or the latest one if none are given."""
        process, known = os.getpid(), self._indexed
        if files is None and known and known.process == process:
            return known
        files = files or self.snapshot()
        # A lock for each process, because a fork may copy one that is held.
        with self._locks.setdefault(process, threading.Lock()):
            known, identities = self._indexed, files.identities
            losses: list[tuple[Any, ...]] = []
            if known and known.identities == identities:
                if known.process == process:
                    return known
                indexes, gaps = known.indexes, known.gaps
            else:
                from ._index import indexes_of

                options = repr(self._options[:2])
                indexes, gaps, losses = indexes_of(
                    files, self.paths, options, self.skips, thread_count(threads)
                )
            catalog = _native.Catalog(files, indexes, gaps, _fits_in_memory(sum(files.sizes)))
            records = sum(len(index) - 1 for index in indexes) - len(gaps)
            self._indexed = _Indexed(identities, indexes, gaps, records, catalog, process)
            self.losses.add(losses)
            return self._indexed

    def start(self, files: _native.Files, decoder: _native.Decoder | None, wanted: Pass) -> Reader:
        reader = _native.Reader(files, decoder, self._routed(files, wanted))
        return SkippingReader(reader, self.losses) if self.skips else reader

    def _routed(self, files: _native.Files, wanted: Pass) -> Pass:
        """The pass, by the cheapest road that gives its order."""
        is_shared = wanted.world_size * wanted.workers > 1
        is_simple = not (wanted.shuffle or is_shared or (wanted.position and not wanted.cursor))
        if is_simple and wanted.selection is None:
            return wanted
        streams = self.are_streams(files) and (wanted.shuffle or wanted.selection is None)
        needs_numbers = wanted.shuffle and (wanted.number_rows or wanted.selection is not None)
        catalog = self.indexed(wanted.threads, files).catalog if needs_numbers or not streams else None
        return wanted._replace(streams=streams, catalog=catalog)


def _fits_in_memory(size: int) -> bool:
    """A mapping loads megabytes around each record, which is wasted if the cache cannot keep them."""
    return not hasattr(os, "sysconf") or size < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
