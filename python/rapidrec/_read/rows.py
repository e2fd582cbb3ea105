"""Which rows a dataset has, and which records each row is made of."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .. import _native
from .._columns import Array
from .._util.errors import Error
from .files import FileSet


@dataclass(frozen=True)
class AllRows:
    """One row for each record."""

    def count(self, files: FileSet, threads: int | None, snapshot: _native.Files | None = None) -> int:
        return files.count(snapshot, threads)

    def select(self, row_ids: Array, files: FileSet, threads: int | None, is_random: bool) -> SelectedRows:
        sizes = [size for size, _, _ in files.latest_index(threads).identities]
        return SelectedRows(row_ids.astype(np.uint64), sizes, salts_of(row_ids) if is_random else None)

    def check_files(self, identities: Sequence[_native._Identity]) -> None:
        """Any version of the files will do."""

    def fingerprint(self) -> bytes:
        return b""


@dataclass(frozen=True, eq=False)
class SelectedRows:
    """One row for each entry of `record_ids`."""

    record_ids: Array
    """As uint64. A record may be listed several times."""
    file_sizes: list[int]
    """The sizes of the files when the rows were selected."""
    salts: Array | None = None
    """For each row, a uint64 that makes the random crops of a repeated record differ. None means all 0."""

    def count(self, files: FileSet, threads: int | None, snapshot: _native.Files | None = None) -> int:
        return len(self.record_ids)

    def select(self, row_ids: Array, files: FileSet, threads: int | None, is_random: bool) -> SelectedRows:
        salts = salts_of(row_ids, self.salts) if is_random else None
        return SelectedRows(self.record_ids[row_ids], self.file_sizes, salts)

    def check_files(self, identities: Sequence[_native._Identity]) -> None:
        """Raises if the record ids may now name other records."""
        if [size for size, _, _ in identities] != self.file_sizes:
            raise Error("the files have changed since these rows were selected. Select them again.")

    def fingerprint(self) -> bytes:
        """What these rows add to the digest in a loader's state."""
        return b"rows" + self.record_ids.tobytes()


Rows: TypeAlias = AllRows | SelectedRows


def salts_of(row_ids: Array, parent_salts: Array | None = None) -> Array | None:
    salts = _native.salts_of_selection(row_ids.astype(np.uint64), parent_salts)
    return salts if salts.any() else None
