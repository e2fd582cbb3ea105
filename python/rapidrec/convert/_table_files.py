"""Writes batches as Parquet, JSON Lines or CSV. Each function yields the number of rows after each batch."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

from .._columns import BytesArray, Masked
from .._columns.text import as_json, json_values
from .._util.errors import warn
from .._util.extras import require
from ._csv_escapes import ALWAYS_MARKED, LOOKS_LIKE_ID, LOOKS_LIKE_VALUE

_ROW_GROUP_BYTES = 64 << 20
# A spreadsheet may split cells at another delimiter than the file's.
_needs_quotes = re.compile(r'[",;|\t\r\n]|^\s|^$').search
_is_always_marked = re.compile(ALWAYS_MARKED).match
_looks_like_value = re.compile(LOOKS_LIKE_VALUE).match


class Rows(NamedTuple):
    keys: list[str]
    batches: Iterable[tuple[int, Mapping[str, Any]]]
    """Each comes with its number of rows."""


def write_parquet(file: BinaryIO, schema: Any, batches: Iterable[Any]) -> Iterator[int]:
    pa, parquet = require("pyarrow", "arrow"), require("pyarrow.parquet", "arrow")
    group, size = [], 0
    with parquet.ParquetWriter(file, schema) as writer:
        for batch in batches:
            group.append(batch)
            yield len(batch)
            if (size := size + batch.nbytes) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        writer.write_table(pa.Table.from_batches(group, schema))


def write_jsonl(file: BinaryIO, rows: Rows) -> Iterator[int]:
    for count, batch in rows.batches:
        values = zip(*map(json_values, batch.values()), strict=True) if batch else [()] * count
        file.write("".join(as_json(dict(zip(batch, row, strict=True))) + "\n" for row in values).encode())
        yield count


def write_csv(file: BinaryIO, rows: Rows, delimiter: str) -> Iterator[int]:
    columns, empty_records = {key: _CsvCells() for key in rows.keys}, 0
    names = (_quoted(f"'{key}" if _is_always_marked(key) else key) for key in rows.keys)
    file.write(f"{delimiter.join(names)}\r\n".encode())
    for count, batch in rows.batches:
        cells = [columns[key].of(batch[key]) for key in rows.keys]
        lines = list(map(delimiter.join, zip(*cells, strict=True))) if cells else [""] * count
        if (blank := delimiter * (len(cells) - 1)) in lines:
            # A blank row is passed over, but two quotes among numbers are a missing value.
            place = next((place for place, column in enumerate(columns.values()) if not column.is_text), None)
            empty_records += lines.count(blank) if place is None else 0
            marked = f'{blank[: place or 0]}""{blank[place or 0 :]}'
            lines = [marked if line == blank else line for line in lines]
        file.write("".join(f"{line}\r\n" for line in lines).encode())
        yield count
    if empty_records and rows.keys:
        warn(
            f"{empty_records} records have no value. So that their rows count, {rows.keys[0]!r} is empty "
            "text there."
        )


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _needs_quotes(text) else text


class _CsvCells:
    """Formats one column, so that `from_csv` reads the same values back."""

    def __init__(self) -> None:
        self.is_text = False
        self._marks_values: bool | None = None

    def of(self, column: Any) -> list[str]:
        stored, values = column.values if isinstance(column, Masked) else column, json_values(column)
        is_single = len(getattr(stored, "shape", ())) == 1
        self.is_text = is_single and (isinstance(stored, BytesArray) or stored.dtype == object)
        if not self.is_text:
            if is_single:
                return ["" if value is None else str(value) for value in values]
            return ["" if value is None else _quoted(as_json(value)) for value in values]
        if self._marks_values is None and (filled := list(filter(None, values))):
            first = filled[0]
            looks_marked = isinstance(first, str) and first.startswith("'") and _looks_like_value(first)
            self._marks_values = bool(looks_marked) or all(map(_would_be_converted, filled))
        return ["" if value is None else _quoted(self._marked(value)) for value in values]

    def _marked(self, value: Any) -> str:
        if not isinstance(value, str):
            return as_json(value)
        return (
            f"'{value}"
            if _is_always_marked(value) or (self._marks_values and _looks_like_value(value))
            else value
        )


def _would_be_converted(value: Any) -> bool:
    return (
        isinstance(value, str)
        and bool(_looks_like_value(value))
        and not re.match(f"'|{LOOKS_LIKE_ID}", value)
    )
