"""Divides a dataset among tasks, so that each record goes to exactly one.

A payload may contain bytes that look like frames, so a task cannot find a record's start by itself. A file
that must be cut is scanned once here, and the tasks get real frame boundaries. Other files are not opened.
The scan of a compressed file finds its seek points, so each task inflates only its own piece. With a given
index, nothing is scanned.
"""

from __future__ import annotations

import copy
import itertools
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

from .. import _native
from .._read.dataset import Dataset, plan_of
from .._read.files import FileSet
from .._read.plan import Batching, Budget, Ranges, ReadPlan
from .._read.reader import read_batches, read_payloads
from .._schema.projection import Projection
from .._storage.names import Source
from .._storage.snapshots import END_OF_FILE, FileRange
from .._util.errors import Error

_MAX_SPLIT_BYTES = 256 << 20
_BOUNDARIES_PER_SPLIT = 16
# A split of this size is even enough if it ends between blocks.
_MIN_BYTES_OF_WHOLE_BLOCKS = 16 << 20


def plan_for_job(source: Source | Dataset, schema: Mapping[str, Any] | None, **options: Any) -> ReadPlan:
    if not isinstance(source, Dataset):
        source = Dataset(source, schema, **options)
    elif schema is not None or any(value is not None for value in options.values()):
        raise ValueError("the source is already a Dataset, so pass the schema and reading options to it")
    plan = plan_of(source)
    whole_files = Ranges(tuple(map(FileRange, plan.files.ids)))
    # The copy keeps the job's inference from changing the user's dataset.
    return replace(plan, columns=copy.copy(plan.columns), order=whole_files)


class Split(NamedTuple):
    """One task's input. Its plan has only its own files, which keeps the pickle small."""

    plan: ReadPlan
    identities: dict[int, tuple[int, int]]
    """The size and modification time of each file, by id. Inodes differ between machines."""
    sizes: dict[FileRange, int]
    """About how many stored bytes each range has."""

    @classmethod
    def of(
        cls,
        plan: ReadPlan,
        order: Ranges,
        identities: Mapping[int, tuple[int, int]],
        sizes: Mapping[FileRange, int],
    ) -> Split:
        files = plan.files.subset(each.file for each in order.ranges)
        own = replace(plan, files=files, order=order)
        return cls(
            own, {file: identities[file] for file in files.ids}, {each: sizes[each] for each in order.ranges}
        )

    @property
    def _order(self) -> Ranges:
        assert isinstance(self.plan.order, Ranges)
        return self.plan.order

    @property
    def ranges(self) -> tuple[FileRange, ...]:
        return self._order.ranges

    @property
    def paths(self) -> Sequence[str]:
        return self.plan.files.paths

    @property
    def size(self) -> int:
        return sum(self.sizes.values())

    def by_range(self) -> Iterator[Split]:
        """One split for each range."""
        orders = (self._order._replace(ranges=(each,)) for each in self.ranges)
        return (Split.of(self.plan, order, self.identities, self.sizes) for order in orders)

    def describe(self) -> str:
        if len(self.paths) > 1:
            return f"the {len(self.paths)} files from {self.paths[0]} to {self.paths[-1]}"
        first = self.ranges[0]
        end = "the end" if first.end == END_OF_FILE else first.end
        return f"{self.paths[0]}, from record {first.record} (bytes {first.offset} to {end})"

    def read(
        self, threads: int, columns: Projection, *, batch_size: int | None = None, text_as_bytes: bool = False
    ) -> Iterator[_native.ReadBatch]:
        snapshot = self.plan.files.snapshot()
        for file, path, now in zip(snapshot.ids, self.paths, snapshot.identities, strict=True):
            if self.identities[file] != now[:2]:
                raise Error(f"{path} has changed since the job was planned. Start the job again.", path)
        plan = replace(self.plan, columns=columns, batching=Batching(batch_size), budget=Budget(threads))
        return read_batches(plan, snapshot, text_as_bytes=text_as_bytes)


class _Tables:
    """The block tables of some files."""

    def __init__(self, files: FileSet, threads: int | None) -> None:
        snapshot = files.snapshot()
        tables = files.index(snapshot, threads, "count").tables() if files.paths else []
        self._files, self._places = snapshot.with_tables(tables), dict(zip(files.ids, itertools.count()))
        self.by_file = dict(zip(files.ids, tables, strict=True))

    def is_seekable(self, file: int) -> bool:
        return file in self.by_file and not self._files.has_stream(self._places[file])

    def starts(self, file: int, pieces: int, batch_size: int | None, is_exact: bool) -> list[FileRange]:
        """Where to cut the file. Without `is_exact`, each cut moves back to the start of its block."""
        records, step = self.by_file[file].records, batch_size or 1
        places = sorted({records * piece // pieces // step * step for piece in range(pieces)} - {0})
        cursors = self._files.cursors(self._places[file], places, is_exact)
        return sorted({FileRange(file), *(FileRange(file, each.offset, each.record) for each in cursors)})

    def seek_range(self, frames: FileRange) -> _native.SeekRange | None:
        if frames.file not in self.by_file:
            return None
        return self._files.seek_range(self._places[frames.file], frames.offset, frames.end)

    def stored_bytes(self, frames: FileRange, size: int) -> int:
        length = max(self.by_file[frames.file].inflated_len if frames.file in self.by_file else size, 1)
        return max(min(frames.end, length) - frames.offset, 0) * size // length


class Splitter:
    """Divides the files into splits. It records their sizes and modification times when it is created."""

    def __init__(self, plan: ReadPlan) -> None:
        self._plan, snapshot = plan, plan.files.snapshot()
        self.identities = {
            file: (size, time)
            for file, (size, time, _) in zip(snapshot.ids, snapshot.identities, strict=True)
        }
        self.size = sum(snapshot.sizes)
        # The files whose index was last needed. Planning and `splits` need about the same ones.
        self._indexed = plan.files.subset([])

    def splits(self, tasks: Sequence[Sequence[FileRange]]) -> list[Split]:
        pieces = [each for ranges in tasks for each in ranges if each != FileRange(each.file)]
        tables = self._tables({each.file for each in pieces})
        # With a given index, each task reads the seek points itself.
        seeks = {} if self._plan.files.given_index else {each: tables.seek_range(each) for each in pieces}

        def split(ranges: Sequence[FileRange]) -> Split:
            own = {(each.file, each.offset): seek for each in ranges if (seek := seeks.get(each))}
            sizes = {each: tables.stored_bytes(each, self.identities[each.file][0]) for each in ranges}
            return Split.of(self._plan, Ranges(tuple(ranges), own), self.identities, sizes)

        return list(map(split, tasks))

    def ranges(
        self, tasks: int, batch_size: int | None = None, max_stream_pieces: int = 1
    ) -> list[list[FileRange]]:
        """The file ranges of each task. There are about `tasks` tasks, or more if they would be too large.

        Files are cut between batches. One that has no seek points is cut into at most `max_stream_pieces`,
        because each task must inflate everything before its own piece.
        """
        even_share = max(-(-self.size // tasks), 1)
        task_bytes = min(even_share, _MAX_SPLIT_BYTES)
        large = self._files_to_cut(even_share, task_bytes)
        tables, free_bytes = self._tables(large), 0
        by_task: list[list[FileRange]] = []
        for file, (size, _) in self.identities.items():
            if file in large:
                pieces = -(-size // task_bytes)
                if tables.is_seekable(file):
                    is_exact = batch_size is not None or task_bytes < _MIN_BYTES_OF_WHOLE_BLOCKS
                    starts = tables.starts(file, pieces, batch_size, is_exact)
                else:
                    pieces = min(pieces, max_stream_pieces) if file in tables.by_file else pieces
                    starts = self._starts_by_scanning(file, pieces, batch_size)
                ends = [*(start.offset for start in starts[1:]), END_OF_FILE]
                by_task += ([start._replace(end=end)] for start, end in zip(starts, ends, strict=True))
                free_bytes = 0
                continue
            if not by_task or size > 2 * free_bytes:
                by_task.append([])
                free_bytes = task_bytes
            by_task[-1].append(FileRange(file))
            free_bytes -= size
        return by_task

    def _files_to_cut(self, even_share: int, task_bytes: int) -> set[int]:
        files = self._plan.files
        large = files.subset(file for file, (size, _) in self.identities.items() if size > 1.5 * task_bytes)
        if files.given_index:
            return set(large.ids)
        # Scanning downloads or inflates the file, so such a one is cut only if its task would delay the job.
        remote = {file for file, each in zip(large.ids, large.objects, strict=True) if each}
        limits = dict.fromkeys(self._compressed(set(large.ids) - remote), 1.5) | dict.fromkeys(remote, 2)
        return {file for file in large.ids if self.identities[file][0] > limits.get(file, 0) * even_share}

    def _compressed(self, files: Iterable[int]) -> list[int]:
        subset = self._plan.files.subset(files)
        return [
            file
            for file, name in zip(subset.ids, subset.snapshot().compressions(), strict=True)
            if name != "none"
        ]

    def _tables(self, files: set[int]) -> _Tables:
        """The tables of those of `files` that are cut by blocks. They are built together, on all threads."""
        wanted = files if self._plan.files.given_index else set(self._compressed(files))
        if not wanted <= set(self._indexed.ids):
            self._indexed = self._quiet_subset(wanted)
        return _Tables(self._indexed, self._plan.budget.threads)

    def _quiet_subset(self, ids: Iterable[int]) -> FileSet:
        files = self._plan.files.subset(ids)
        # The tasks report any corrupt data that they skip.
        files.skipped.warns = False
        return files

    def _starts_by_scanning(self, file: int, pieces: int, batch_size: int | None) -> list[FileRange]:
        if pieces == 1:
            return [FileRange(file)]
        files = self._quiet_subset([file])
        spacing = self.identities[file][0] // (pieces * _BOUNDARIES_PER_SPLIT)
        boundaries, end = [FileRange(file)], 0
        whole = replace(
            self._plan, files=files, order=Ranges(tuple(boundaries)), batching=Batching(batch_size)
        )
        with closing(read_payloads(whole)) as batches:
            for cursor in filter(None, (batch.position.cursor for batch in batches)):
                if (end := cursor.offset) > boundaries[-1].offset + spacing:
                    boundaries.append(FileRange(file, cursor.offset, cursor.record))
        offsets = [boundary.offset for boundary in boundaries]
        indices = {bisect_left(offsets, end * piece // pieces) for piece in range(1, pieces)}
        inner = (boundaries[index] for index in sorted(indices) if index < len(boundaries))
        return [boundaries[0], *(boundary for boundary in inner if 0 < boundary.offset < end)]
