"""Dividing a data set among tasks, so that each record goes to exactly one.

A payload may hold frames, so no task can tell by itself where a record starts. Files that need cutting are
therefore walked once here, and tasks get true boundaries. The others are not opened.
"""

from __future__ import annotations

import copy
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from .._dataset import Dataset
from .._errors import Error
from .._passes import WHOLE_FILE, Pass, Stretch
from .._selection import Selection
from .._sources import Source

_LARGEST_SPLIT = 256 << 20
_BOUNDARIES_PER_SPLIT = 16


def as_dataset(source: Source | Dataset, schema: Mapping[str, Any] | None, **options: Any) -> Dataset:
    if not isinstance(source, Dataset):
        return Dataset(source, schema, **options)
    if schema is not None or any(value is not None for value in options.values()):
        raise ValueError("the source is a Dataset already, so give the schema and reading options to that")
    if source._records is not None:
        raise ValueError("a selection of rows cannot be split by file. Write it out, or filter in the job.")
    return copy.copy(source)


class Split(NamedTuple):
    """One task's input. It holds only its own files, so that it pickles small."""

    dataset: Dataset
    stretches: list[Stretch]
    identities: list[tuple[int, int]]
    """The size and time of each file. Inodes differ between machines."""

    @property
    def size(self) -> int:
        return sum(
            max((size if end == WHOLE_FILE else end) - start, 0)
            for (size, _), (_, start, _, end) in zip(self.identities, self.stretches, strict=True)
        )

    def describe(self, number: int | None = None) -> str:
        """Where all stretches are, or one."""
        paths = self.dataset.files
        if number is None and len(paths) > 1:
            return f"the {len(paths)} files from {paths[0]} to {paths[-1]}"
        file, start, record, end = self.stretches[number or 0]
        stop = "the end" if end == WHOLE_FILE else end
        return f"{paths[file]}, from record {record} (bytes {start} to {stop})"

    def read(
        self,
        threads: int,
        features: Selection,
        only: int | None = None,
        *,
        batch_size: int | None = None,
        text_as_bytes: bool = False,
    ) -> Iterator[tuple[int, Any]]:
        """The rows and columns of each batch, of all stretches or one."""
        part = self if only is None else _split(self.dataset, [self.stretches[only]], self.identities)
        dataset, files = copy.copy(part.dataset), part.dataset._files.snapshot()
        for path, then, now in zip(dataset.files, part.identities, files.identities, strict=True):
            if then != now[:2]:
                raise Error(f"{path} has changed since the job was planned. Start the job again.", path)
        dataset._threads = threads
        wanted = Pass(threads, batch_size, stretches=part.stretches)
        return (step[:2] for step in dataset._decoded(wanted, files, features, text_as_bytes))


def _split(dataset: Dataset, stretches: Sequence[Stretch], identities: Sequence[tuple[int, int]]) -> Split:
    part, numbers = copy.copy(dataset), [stretch[0] for stretch in stretches]
    part._files = dataset._files.subset(numbers)
    renumbered = [(place, start, record, end) for place, (_, start, record, end) in enumerate(stretches)]
    return Split(part, renumbered, [identities[number] for number in numbers])


class Planner:
    """Plans for the files as they are when it is made."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self.identities = [(size, time) for size, time, _ in dataset._files.snapshot().identities]
        self.size = sum(size for size, _ in self.identities)

    def splits(self, plan: Sequence[Sequence[Stretch]]) -> list[Split]:
        return [_split(self._dataset, stretches, self.identities) for stretches in plan]

    def plan(self, tasks: int, batch_size: int | None = None, most_inflating: int = 1) -> list[list[Stretch]]:
        """The stretches of about `tasks` tasks, or of more if those would be large.

        Cuts fall between batches. A compressed file is cut into `most_inflating` pieces at most, since each
        task has to inflate all that comes before its own.
        """
        share = min(max(self.size // tasks, 1), _LARGEST_SPLIT)
        plan: list[list[Stretch]] = []
        room = 0
        for file, (size, _) in enumerate(self.identities):
            # A remote walk is a download, which pays only if the file would keep the other tasks waiting.
            is_remote = self._dataset._files.objects[file] is not None
            if size > (2 * max(self.size // tasks, share) if is_remote else 1.5 * share):
                plan += ([piece] for piece in self._cut(file, -(-size // share), batch_size, most_inflating))
                room = 0
                continue
            if not plan or size > 2 * room:
                plan.append([])
                room = share
            plan[-1].append((file, 0, 0, WHOLE_FILE))
            room -= size
        return plan

    def _cut(self, file: int, pieces: int, batch_size: int | None, most_inflating: int) -> list[Stretch]:
        dataset = _split(self._dataset, [(file, 0, 0, WHOLE_FILE)], self.identities).dataset
        if dataset._files.snapshot().compressions() != ["none"]:
            pieces = min(pieces, most_inflating)
        spacing = self.identities[file][0] // (pieces * _BOUNDARIES_PER_SPLIT)
        boundaries, end = [(0, 0)], 0
        if pieces > 1:
            # Tasks report any damage that they skip.
            dataset._files.losses.warns = False
            with closing(dataset._reader(None, Pass(0, batch_size))) as reader:
                for _, end, record in (cursor for *_, cursor in reader if cursor):
                    if end > boundaries[-1][0] + spacing:
                        boundaries.append((end, record))
        places = {bisect_left(boundaries, (end * piece // pieces,)) for piece in range(1, pieces)}
        inner = (boundaries[place] for place in sorted(places) if place < len(boundaries))
        starts = [(0, 0), *(boundary for boundary in inner if 0 < boundary[0] < end)]
        ends = [*(offset for offset, _ in starts[1:]), WHOLE_FILE]
        return [(file, *start, stop) for start, stop in zip(starts, ends, strict=True)]
