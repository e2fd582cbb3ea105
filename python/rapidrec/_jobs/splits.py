"""Divides a dataset among tasks, so that each record goes to exactly one.

A payload may contain bytes that look like frames, so a task cannot find a record's start by itself. A file
that must be cut is scanned once here, and the tasks get real frame boundaries. Other files are not opened.
"""

from __future__ import annotations

import copy
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

from .. import _native
from .._read.dataset import Dataset, plan_of
from .._read.files import END_OF_FILE, FileRange
from .._read.plan import Batching, Budget, Ranges, ReadPlan
from .._read.reader import read_batches, read_payloads
from .._schema.projection import Projection
from .._storage.names import Source
from .._util.errors import Error

_MAX_SPLIT_BYTES = 256 << 20
_BOUNDARIES_PER_SPLIT = 16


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

    @classmethod
    def of(
        cls, plan: ReadPlan, ranges: Sequence[FileRange], identities: Mapping[int, tuple[int, int]]
    ) -> Split:
        files = plan.files.subset(each.file for each in ranges)
        own = replace(plan, files=files, order=Ranges(tuple(ranges)))
        return cls(own, {file: identities[file] for file in files.ids})

    @property
    def ranges(self) -> tuple[FileRange, ...]:
        assert isinstance(self.plan.order, Ranges)
        return self.plan.order.ranges

    @property
    def paths(self) -> Sequence[str]:
        return self.plan.files.paths

    @property
    def size(self) -> int:
        return sum(
            max((self.identities[each.file][0] if each.end == END_OF_FILE else each.end) - each.offset, 0)
            for each in self.ranges
        )

    def by_range(self) -> Iterator[Split]:
        """One split for each range."""
        return (Split.of(self.plan, [each], self.identities) for each in self.ranges)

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


class Splitter:
    """Divides the files into splits. It records their sizes and modification times when it is created."""

    def __init__(self, plan: ReadPlan) -> None:
        self._plan, snapshot = plan, plan.files.snapshot()
        self.identities = {
            file: (size, time)
            for file, (size, time, _) in zip(snapshot.ids, snapshot.identities, strict=True)
        }
        self.size = sum(snapshot.sizes)

    def splits(self, tasks: Sequence[Sequence[FileRange]]) -> list[Split]:
        return [Split.of(self._plan, ranges, self.identities) for ranges in tasks]

    def ranges(
        self, tasks: int, batch_size: int | None = None, max_compressed_pieces: int = 1
    ) -> list[list[FileRange]]:
        """The file ranges of each task. There are about `tasks` tasks, or more if they would be too large.

        Files are cut between batches. A compressed file is cut into at most `max_compressed_pieces`, because
        each task must inflate everything before its own piece.
        """
        task_bytes = min(max(self.size // tasks, 1), _MAX_SPLIT_BYTES)
        by_task: list[list[FileRange]] = []
        free_bytes = 0
        for (file, (size, _)), remote in zip(self.identities.items(), self._plan.files.objects, strict=True):
            # Scanning a remote file downloads it, so cut it only if its task would delay the whole job.
            if size > (2 * max(self.size // tasks, task_bytes) if remote else 1.5 * task_bytes):
                pieces = self._cut(file, -(-size // task_bytes), batch_size, max_compressed_pieces)
                by_task += ([piece] for piece in pieces)
                free_bytes = 0
                continue
            if not by_task or size > 2 * free_bytes:
                by_task.append([])
                free_bytes = task_bytes
            by_task[-1].append(FileRange(file))
            free_bytes -= size
        return by_task

    def _cut(self, file: int, pieces: int, batch_size: int | None, max_compressed: int) -> list[FileRange]:
        files = self._plan.files.subset([file])
        # The tasks report any corrupt data that they skip.
        files.skipped.warns = False
        if files.snapshot().compressions() != ["none"]:
            pieces = min(pieces, max_compressed)
        if pieces == 1:
            return [FileRange(file)]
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
        starts = [boundaries[0], *(boundary for boundary in inner if 0 < boundary.offset < end)]
        ends = [*(start.offset for start in starts[1:]), END_OF_FILE]
        return [start._replace(end=stop) for start, stop in zip(starts, ends, strict=True)]
