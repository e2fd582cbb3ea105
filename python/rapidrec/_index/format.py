"""The index file, version 1. `tests/data/index-v1` pins it.

In order, it holds a header, the windows of each file, the block table of each file, the statistics of a
sample, the arrays of views, and the directory. Opening reads only the header and the directory. The core
defines windows and tables, and the other sections are uint32 arrays or JSON, in zlib.
"""

from __future__ import annotations

import json
import os
import re
import struct
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _native
from .._columns import Array
from .._storage.snapshots import snapshot_of
from .._util.errors import Error
from .._util.json_forms import has_form

if TYPE_CHECKING:
    from .._storage.remote.location import Object

MAGIC = b"\x89rrindex"
_VERSION = 1
# Magic, version, and the directory's CRC-32, start and length.
_HEADER = struct.Struct("<8sIIQQ")
# Tables that are closer than this are read together.
_MAX_GAP = 1 << 20

_SECTION = (int, int, int)
_SKIPPED = {
    "path": str,
    "record": {int, None},
    "offset": int,
    "end": {int, None},
    "feature": {str, None},
    "reason": str,
    "searched": bool,
    "is_foreign": bool,
    "lost": int,
}
_DIRECTORY = {
    "files": [(str, int, int, int, int, int, [_SKIPPED])],
    "tables": int,
    "sample": _SECTION,
    "note": object,
    "views": {str: [_SECTION]},
}
_FEATURE = {
    # JSON can spell half of a surrogate pair, which no key has.
    "key": re.compile(r"[^\ud800-\udfff]*"),
    "is_list": bool,
    "records": int,
    "kindless": int,
    "kind": {"int64", "float32", "bytes", None},
    "lengths": {(int, int), None},
    "is_text": bool,
    "conflict": None,
}
_SAMPLE = {"records": int, "features": [_FEATURE], "failure": None}


class Section(NamedTuple):
    start: int
    end: int
    checksum: int


class IndexedFile(NamedTuple):
    """What is saved of one data file."""

    name: str
    size: int
    table: _native.BlockTable
    skipped: Sequence[_native._SkippedRange] = ()
    """The corrupt ranges, whose records the table leaves out."""


class Entry(NamedTuple):
    """One data file in the directory."""

    name: str
    size: int
    records: int
    windows_start: int
    table: Section
    skipped: list[_native._SkippedRange]


def write_index(
    path: str,
    files: Iterable[IndexedFile],
    sample: Any = None,
    note: Any = None,
    views: Mapping[str, Sequence[Array]] | None = None,
) -> None:
    """Writes the local file `path`. `sample` and `note` are anything that JSON can hold."""
    with open(path, "wb") as empty:
        empty.write(bytes(_HEADER.size))
    tables, entries = [], []
    for file in files:
        windows_start = os.path.getsize(path)
        tables.append(table := file.table.save(path))
        # The files may move, so the ranges lose their paths.
        skipped = [{**each, "path": ""} for each in file.skipped]
        entries.append(
            [file.name, file.size, file.table.records, windows_start, len(table), zlib.crc32(table), skipped]
        )
    with open(path, "r+b") as output:
        tables_start = output.seek(0, os.SEEK_END)
        output.writelines(tables)

        def add(stored: bytes) -> Section:
            return Section(start := output.tell(), start + output.write(stored), zlib.crc32(stored))

        facts = {
            "files": entries,
            "tables": tables_start,
            "sample": add(b"" if sample is None else _packed(sample)),
            "note": note,
        }
        if views:
            facts["views"] = {
                key: [add(zlib.compress(each.data, 1)) for each in arrays] for key, arrays in views.items()
            }
        directory = _packed(facts)
        header = _HEADER.pack(MAGIC, _VERSION, zlib.crc32(directory), output.tell(), len(directory))
        output.write(directory)
        output.seek(0)
        output.write(header)


def _packed(value: Any) -> bytes:
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode())


class IndexFile(NamedTuple):
    """An index file's directory, or the part of it that some files need. It can be pickled."""

    path: str
    remote: Object | None
    entries: Sequence[Entry] = ()
    sample: Section | None = None
    note: Any = None
    views: Mapping[str, Sequence[Section]] = {}
    """What the first passes of views found."""

    @classmethod
    def open(cls, path: str, remote: Object | None = None) -> IndexFile:
        index = cls(path, remote)
        header = (file := index.snapshot()).read(0, _HEADER.size)
        if not header.startswith(MAGIC):
            raise Error(
                f"{path} is not a rapidrec index, or its start is damaged. Make one with "
                "Dataset.save_index or `rapidrec index SOURCE --to PATH`.",
                path,
            )
        if len(header) < _HEADER.size:
            raise index.damage()
        _, version, checksum, start, length = _HEADER.unpack(header)
        if version > _VERSION:
            raise Error(f"{path}: the index has version {version}, which needs a newer rapidrec.", path)
        if version != _VERSION or start + length != file.sizes[0]:
            raise index.damage()
        directory = index._load_json(file, Section(start, start + length, checksum), _DIRECTORY, views={})
        entries, end = [], directory["tables"]
        for *facts, table_len, table_checksum, skipped in directory["files"]:
            name, size, records, windows_start = facts
            table = Section(end, end := end + table_len, table_checksum)
            entries.append(Entry(name, size, records, windows_start, table, skipped))
        sample = Section(*directory["sample"])
        views = {key: [Section(*each) for each in sections] for key, sections in directory["views"].items()}
        return cls(
            path, remote, entries, sample if sample.end > sample.start else None, directory["note"], views
        )

    def snapshot(self) -> _native.Files:
        return snapshot_of([self.path], [self.remote])

    def load_tables(self, file: _native.Files) -> list[_native.BlockTable]:
        """The table of each entry. `file` is the index's snapshot, from which they later read windows."""
        groups: list[list[Entry]] = []
        for entry in sorted(self.entries, key=lambda entry: entry.table):
            if not groups or entry.table.start > groups[-1][-1].table.end + _MAX_GAP:
                groups.append([])
            groups[-1].append(entry)
        tables = {}
        for group in groups:
            content = file.read(first := group[0].table.start, group[-1].table.end)
            for entry in group:
                stored = self._checked(
                    content[entry.table.start - first : entry.table.end - first], entry.table
                )
                tables[entry.table] = _native.BlockTable.load(stored, file, entry.windows_start)
        return [tables[entry.table] for entry in self.entries]

    def load_sample(self) -> Any:
        return self.sample and self._load_json(self.snapshot(), self.sample, _SAMPLE)

    def load_arrays(self, key: str) -> list[Array]:
        """The arrays of a view, or none if they were not saved."""
        stored = [self._load(self.snapshot(), each) for each in self.views.get(key, ())]
        if any(len(each) % 4 for each in stored):
            raise self.damage()
        return [np.frombuffer(each, "<u4").copy() for each in stored]

    def _load_json(self, file: _native.Files, section: Section, form: dict[str, Any], **defaults: Any) -> Any:
        with suppress(ValueError, RecursionError):
            if isinstance(stored := json.loads(self._load(file, section)), dict):
                # A later release may add fields.
                fields = {key: (defaults | stored).get(key) for key in form}
                if has_form(fields, form):
                    return fields
        raise self.damage()

    def _load(self, file: _native.Files, section: Section) -> bytes:
        try:
            return zlib.decompress(self._checked(file.read(section.start, section.end), section))
        except zlib.error:
            raise self.damage() from None

    def _checked(self, stored: bytes, section: Section) -> bytes:
        if not stored or zlib.crc32(stored) != section.checksum:
            raise self.damage()
        return stored

    def damage(self) -> Error:
        return Error(
            f"{self.path}: the index is damaged, or was replaced while in use. Save it again.", self.path
        )
