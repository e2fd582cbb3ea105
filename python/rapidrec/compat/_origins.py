"""Remembers where serialized records were read, so that a parse error can say it."""

import itertools
import re
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

from .. import _native
from .._read.plan import Batching, ReadPlan
from .._read.reader import read_payloads
from .._util.errors import Error

_FRAME_OVERHEAD = 16


class Place(NamedTuple):
    path: str
    record: int
    offset: int


class RecordGroup:
    """Records that were read together. Decoding them all costs little more than decoding one."""

    __slots__ = ("_end", "_plan", "_start", "decoded", "payloads")

    def __init__(self, plan: ReadPlan, start: _native.Position, batch: _native.ReadBatch) -> None:
        self.payloads: _native.Strings = batch.data
        self.decoded: dict[Any, Any] = {}
        self._plan, self._start, self._end = plan, start, batch.position

    @property
    def records(self) -> "list[Record | None]":
        return [Record(self, row) for row in range(len(self.payloads))]

    def place(self, row: int) -> Place | None:
        cursor, sizes = self._end.cursor, self.payloads.lengths()[row:]
        if cursor is not None and cursor.record < len(sizes):
            # The record is in an earlier file than the group's last, so its cursor must be read again.
            with closing(
                read_payloads(replace(self._plan, start=self._start, batching=Batching(1)))
            ) as batches:
                cursor, sizes = (
                    next((each.position.cursor for each in itertools.islice(batches, row, None)), None),
                    sizes[:1],
                )
        if cursor is None or cursor.record < len(sizes):
            return None
        offset = cursor.offset - int(sizes.sum()) - _FRAME_OVERHEAD * len(sizes)
        return Place(self._plan.files.paths[cursor.file], cursor.record - len(sizes), offset)


class Record(NamedTuple):
    """The `origin` of a scalar string tensor."""

    group: RecordGroup
    row: int

    def place(self, _: int) -> Place | None:
        return self.group.place(self.row)


class Records(NamedTuple):
    """The `origin` of records that were batched one by one."""

    records: list[Record | None]

    def place(self, row: int) -> Place | None:
        record = self.records[row]
        return record and record.place(0)


def add_place(error: Error, serialized: Any) -> None:
    """Changes `error` to name the file and the record, where it names a row of `serialized`."""
    origin, row = getattr(serialized, "origin", None), error.record if serialized.ndim else 0
    if origin is None or row is None or (place := origin.place(row)) is None:
        return
    rest = re.sub(r"^record \d+", "", str(error))
    error.args = (
        f"{place.path}, record {place.record}, offset "
        f"{place.offset}{rest if rest[0] in ',:' else f': {rest}'}",
    )
    error.path, error.record, error.offset = place
