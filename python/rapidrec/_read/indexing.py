"""A dataset's index in memory. It lists frames or blocks, and gets the other kind only when that is needed.

Uncompressed files are read through the offsets of their frames, which is fastest. If any file is compressed,
or an index was given, records are read through blocks. A file that has no seek points needs offsets again.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from .. import _native
from .._columns import Array

Need: TypeAlias = Literal["count", "records", "frames", "blocks"]
"""Only the numbers of records; random access; the fastest random access; or a table for each file."""

_CACHED_BLOCK_BYTES = 128 << 20


class Index(NamedTuple):
    """Where the records of some files are."""

    identities: Sequence[_native._Identity]
    """The versions of the files that it describes."""
    sizes_and_footers: list[tuple[int, int | None]]
    version: object
    """Whatever else must be the same for it to hold."""
    found: Sequence[_native._FoundRecords]
    """For each file, offsets, a table or both."""
    counts: Sequence[int]
    records: int
    native: _native.RecordIndex | None = None
    """Gives random access. It is None until then, if that needs another scan."""
    process: int = 0
    """The id of the process that made `native`, which a forked child must not use."""

    @classmethod
    def of(cls, snapshot: _native.Files, version: object, found: Sequence[_native._FoundRecords]) -> Index:
        counts = list(map(_count, found))
        return cls(snapshot.identities, snapshot.sizes_and_footers, version, found, counts, sum(counts))

    @property
    def has_offsets(self) -> bool:
        return all(each["offsets"] is not None for each in self.found)

    @property
    def random_access(self) -> _native.RecordIndex:
        assert self.native is not None
        return self.native

    def tables(self) -> list[_native.BlockTable]:
        for each in self.found:
            if each["table"] is None and each["offsets"] is not None:
                each["table"] = _native.BlockTable.of_offsets(each["offsets"], each["skipped_numbers"])
        return [each["table"] for each in self.found if each["table"]]

    def with_offsets(self, found: Sequence[_native._FoundRecords]) -> Index:
        both: list[_native._FoundRecords] = [
            {**new, "table": old["table"]} for old, new in zip(self.found, found, strict=True)
        ]
        return self._replace(found=both, native=None)

    def mapped(self, snapshot: _native.Files) -> _native.RecordIndex:
        """As `random_access`, but uncompressed files are mapped however large they are."""
        return (
            self.random_access
            if _fits_in_memory(snapshot)
            else self.opened(snapshot, always_maps=True).random_access
        )

    def opened(self, snapshot: _native.Files, *, always_maps: bool = False) -> Index:
        """The same index with `native`, unless a file is a stream whose offsets are not known."""
        native, mmap = None, always_maps or _fits_in_memory(snapshot)
        if self.has_offsets:
            offsets: list[Array] = [each["offsets"] for each in self.found if each["offsets"] is not None]
            skipped = [(place, n) for place, each in enumerate(self.found) for n in each["skipped_numbers"]]
            native = _native.RecordIndex.of_offsets(snapshot, offsets, skipped, mmap)
        elif not (with_tables := snapshot.with_tables(self.tables())).has_stream():
            native = _native.RecordIndex.of_blocks(with_tables, mmap, _CACHED_BLOCK_BYTES)
        return self._replace(native=native, process=os.getpid())


def found_table(table: _native.BlockTable) -> _native._FoundRecords:
    return {"offsets": None, "skipped_numbers": [], "table": table, "skipped": []}


def _count(found: _native._FoundRecords) -> int:
    if found["offsets"] is not None:
        return len(found["offsets"]) - 1 - len(found["skipped_numbers"])
    return found["table"].records if found["table"] else 0


def _fits_in_memory(snapshot: _native.Files) -> bool:
    """Whether to map files for random access.

    A mapping loads megabytes around each record, which is wasted if the page cache cannot keep them.
    """
    if not hasattr(os, "sysconf"):
        return True
    return sum(snapshot.sizes) < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
