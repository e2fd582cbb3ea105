"""Detects a CSV file's delimiter, header and first data line from the start of the file."""

import csv
import io
import itertools
import re
from collections import Counter
from typing import Any, NamedTuple

from .._util.extras import require
from ._common import TYPES, bad_input

_SAMPLE_CHARACTERS = 4 << 20
_SAMPLE_ROWS = 200
_SAMPLE_LINES = 2000
_DELIMITERS = ",;\t|"
_TYPE_NAME = (
    rf"(?i)u?({'|'.join(TYPES)}|number|numeric|real|decimal|long|bigint|object|category|factor"
    r"|date|datetime|timestamp|(var)?char|character)\d*(\(.*\))?"
)
_NUMBER = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"
# Matches numbers in which `mark` must be the decimal mark, and cannot be a thousands separator.
_DECIMAL = (
    r"[-+]?(?![1-9]\d{{0,2}}[{mark}]\d{{3}}$)(\d*|\d{{1,3}}([{other}]\d{{3}})+)[{mark}]\d+([eE][-+]?\d+)?"
)


class Layout(NamedTuple):
    delimiter: str
    names: list[str]
    lines_before: int
    """How many lines come before the data."""
    is_spaced: bool
    """Whether a space follows each delimiter."""
    decimal: str | None
    """The decimal mark, if the first rows show it."""


class _Row(NamedTuple):
    cells: list[str]
    last_line: int

    @property
    def filled(self) -> list[str]:
        return [text for cell in self.cells if (text := cell.strip())]


def open_text(path: str, encoding: str) -> Any:
    stream = require("pyarrow", "arrow").input_stream(path)
    return io.TextIOWrapper(
        stream, "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding, newline=""
    )


def find_layout(path: str, encoding: str, delimiter: str | None, header: int | None) -> Layout:
    """`header` is the line of the column names, or 0 if there is none."""
    with open_text(path, encoding) as file:
        text = file.read(_SAMPLE_CHARACTERS)
    if text.count("\0") > len(text) // 10:
        raise bad_input(
            path, f"this is not {encoding} text. If it is CSV, name its encoding with --encoding."
        )
    # A cell may be longer than the csv module allows, and only its start matters here.
    text = "".join(itertools.islice(io.StringIO(text, newline=""), _SAMPLE_LINES))
    text = re.sub(r'([^\r\n",;\t|]{1000})[^\r\n",;\t|]+', r"\1", text)
    delimiter = delimiter or _likely_delimiter(path, text)
    rows = _rows(text, delimiter)
    if not rows:
        raise bad_input(path, "the file has no rows.")
    if header == 0:
        names, before, data = [""] * len(rows[0].cells), 0, rows
    else:
        index = _header_index(path, rows) if header is None else _index_of_line(path, rows, header)
        names, data = rows[index].cells, rows[index + 1 :]
        has_types = bool(data) and _is_type_row(data[0]) and not (len(data) > 1 and _is_type_row(data[1]))
        before, data = rows[index + has_types].last_line, data[has_types:]
    is_spaced = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
    names = [name.strip() or f"column_{number}" for number, name in enumerate(names, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise bad_input(
            path, f"two columns are named {repeated[0]!r}. Rename one, or choose a line with --header."
        )
    return Layout(delimiter, names, before, is_spaced, _decimal_mark(data, delimiter))


def _rows(text: str, delimiter: str) -> list[_Row]:
    reader, rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), list[_Row]()
    try:
        every = (_Row(cells, reader.line_num) for cells in reader)
        rows.extend(itertools.islice((row for row in every if row.filled), _SAMPLE_ROWS))
    except csv.Error:
        # The rows so far are enough for a sample. Arrow's reader will report the error later.
        pass
    return rows


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """The most common number of cells, and how many rows have it. In a tie, the larger number wins."""
    return max(Counter(len(row.cells) for row in rows).items(), key=lambda pair: pair[::-1], default=(1, 0))


def _likely_delimiter(path: str, text: str) -> str:
    scores = {}
    for delimiter in _DELIMITERS:
        width, count = _usual_width(rows := _rows(text, delimiter))
        # Decimal commas split the data evenly too, but not the header.
        first = next((row for row in rows if len(row.cells) == width), None)
        if width > 1 and first:
            scores[delimiter] = (not any(map(_has_number, first.filled)), count, width)
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise bad_input(
            path, f"both {best[0]!r} and {best[1]!r} could be the delimiter. Choose with --delimiter."
        )
    return best[0] if best else ","


def _has_number(cell: str) -> bool:
    return any(re.fullmatch(_NUMBER, part.strip()) for part in re.split(f"[{_DELIMITERS}]", cell))


def _is_type_row(row: _Row) -> bool:
    return all(re.fullmatch(_TYPE_NAME, cell) for cell in row.filled)


def _header_index(path: str, rows: list[_Row]) -> int:
    """Skips titles and notes, which have fewer cells than the table or fill only its first columns."""
    width = _usual_width(rows)[0]
    used = max(_last_filled(row) for row in rows if len(row.cells) == width)
    is_title = [
        len(row.cells) != width or (_last_filled(row) < used and len(row.filled) <= max(used // 2, 1))
        for row in rows
    ]
    index = is_title.index(False)
    following = rows[index + 1 : index + 2]
    if following and _is_type_row(rows[index]) and len(set(rows[index].filled)) < used:
        index += 1
    above = [row for row in rows[:index] if len(row.filled) > 2 and not _is_type_row(row)]
    numbers = [cell for cell in rows[index].filled if re.fullmatch(_NUMBER, cell)]
    is_numbering = numbers == list(map(str, range(len(numbers)))) and len(numbers) > 1
    if (numbers and not is_numbering) or any(2 * len(row.filled) > used for row in above):
        raise bad_input(
            path,
            f"it is not clear which line names the columns: line {rows[index].last_line}, the first with "
            f"{width} cells, begins {rows[index].cells[:3]}. Give the line's number with --header, "
            "or --header 0 if there is none; or choose a --delimiter.",
        )
    return index


def _last_filled(row: _Row) -> int:
    return max(number for number, cell in enumerate(row.cells, 1) if cell.strip())


def _index_of_line(path: str, rows: list[_Row], line: int) -> int:
    for index, row in enumerate(rows):
        if row.last_line >= line:
            return index
    raise ValueError(f"the header must be among the first {_SAMPLE_ROWS} rows of {path}, not on line {line}")


def _decimal_mark(rows: list[_Row], delimiter: str) -> str | None:
    """Detects the decimal mark. If the delimiter is a comma, "1,5" could be a list, so it is ignored."""
    cells = [cell for row in rows for cell in row.filled]
    for mark, other in [(",", "."), (".", ",")][delimiter == "," :]:
        if any(map(re.compile(_DECIMAL.format(mark=mark, other=other)).fullmatch, cells)):
            return mark
    return None
