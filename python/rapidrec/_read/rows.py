"""Which records a dataset's rows are, if each is one whole record."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from .. import _native
from .._columns import Array
from .._util.errors import Error
from .files import FileSet
from .indexing import Index

# Files of ArrayRecord are padded, so that a size says little. Their footer's checksum stands beside it.
FileSizes: TypeAlias = list[int | tuple[int, int]]


@dataclass(frozen=True)
class AllRows:
    """One row for each record."""

    native = None

    def count(self, files: FileSet, threads: int | None, snapshot: _native.Files | None = None) -> int:
        return files.count(snapshot, threads)

    def select(self, row_ids: Array, files: FileSet, threads: int | None, is_random: bool) -> SelectedRows:
        sizes = file_sizes_of(files.latest_index(threads))
        return SelectedRows(row_ids.astype(np.uint64), sizes, salts_of(row_ids) if is_random else None)

    def check_files(self, files: _native.Files | Index) -> None:
        """Any version of the files will do."""

    def fingerprint(self) -> bytes:
        return b""


@dataclass(frozen=True, eq=False)
class SelectedRows:
    """One row for each entry of `record_ids`."""

    record_ids: Array
    """As uint64. A record may be listed several times."""
    file_sizes: FileSizes
    """The sizes of the files when the rows were selected."""
    salts: Array | None = None
    """For each row, a uint64 that makes the random crops of a repeated record differ. None means all 0."""

    def __len__(self) -> int:
        return len(self.record_ids)

    @property
    def native(self) -> tuple[Array, Array | None]:
        return self.record_ids, self.salts

    def count(self, files: FileSet, threads: int | None, snapshot: _native.Files | None = None) -> int:
        return len(self)

    def records_at(self, row_ids: list[int]) -> tuple[list[int], list[int]]:
        """The record id of each row, and its salt unless all are 0."""
        return self.record_ids[row_ids].tolist(), [] if self.salts is None else self.salts[row_ids].tolist()

    def select(self, row_ids: Array, files: FileSet, threads: int | None, is_random: bool) -> SelectedRows:
        salts = salts_of(row_ids, self.salts) if is_random else None
        return SelectedRows(self.record_ids[row_ids], self.file_sizes, salts)

    def check_files(self, files: _native.Files | Index) -> None:
        """Raises if the record ids may now name other records."""
        check_sizes(files, self.file_sizes)

    def fingerprint(self) -> bytes:
        """What these rows add to the digest in a loader's state."""
        return b"rows" + self.record_ids.tobytes()


@dataclass(frozen=True, eq=False)
class FilteredRows:
    """One row for each record in a set. It reads as the selection of those records does."""

    words: Array
    """As uint64. Bit `n % 64` of word `n // 64` says whether record `n` is in the set."""
    file_sizes: FileSizes

    def __getstate__(self) -> dict[str, Any]:
        return {"words": self.words, "file_sizes": self.file_sizes}

    @cached_property
    def bitmap(self) -> _native.Bitmap:
        return _native.Bitmap(self.words)

    def __len__(self) -> int:
        return self.bitmap.count

    @property
    def native(self) -> _native.Bitmap:
        return self.bitmap

    def count(self, files: FileSet, threads: int | None, snapshot: _native.Files | None = None) -> int:
        return len(self)

    def records_at(self, row_ids: list[int]) -> tuple[list[int], list[int]]:
        return self.bitmap.at(np.array(row_ids, np.uint64)).tolist(), []

    def select(self, row_ids: Array, files: FileSet, threads: int | None, is_random: bool) -> SelectedRows:
        record_ids = self.bitmap.at(row_ids.astype(np.uint64))
        return SelectedRows(record_ids, self.file_sizes, salts_of(row_ids) if is_random else None)

    def check_files(self, files: _native.Files | Index) -> None:
        check_sizes(files, self.file_sizes)

    def fingerprint(self) -> bytes:
        return b"bits" + self.words.tobytes()


Rows: TypeAlias = AllRows | SelectedRows | FilteredRows


def file_sizes_of(files: _native.Files | Index) -> FileSizes:
    return [size if footer is None else (size, footer) for size, footer in files.sizes_and_footers]


def check_sizes(files: _native.Files | Index, sizes: FileSizes) -> None:
    if file_sizes_of(files) != sizes:
        raise Error(
            "the files have changed since these rows were selected. "
            "Select them again, or make the view again."
        )


def salts_of(row_ids: Array, parent_salts: Array | None = None) -> Array | None:
    salts = _native.salts_of_selection(row_ids.astype(np.uint64), parent_salts)
    return salts if salts.any() else None
