"""Decides which of a CSV file's first rows names the columns, and which rows are not data."""

import itertools
import mimetypes
import os
import re
from collections import Counter
from typing import NamedTuple

from .._util.errors import SchemaError, warn
from ._common import bad_input
from ._csv_escapes import MISSING_WORDS

NUMBER = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"
# What a cell can plainly be, other than a name.
_FORMS = {
    "number": rf"{NUMBER}|nan|-?infinity|[-+]?\d{{1,3}}([ .,']\d{{3}})+([.,]\d+)?",
    "boolean": "true|false",
    "date": r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ t]\d.*)?|\d{1,2}:\d\d(:\d\d.*)?",
    "amount": r"[$\u20ac\u00a3] ?[\d.,]+|[\d.,]+ ?[$\u20ac\u00a3%]",
    "URL": r"\w+://\S+|[^@\s]+@[^@\s]+\.\w+",
    "hash": r"[0-9a-f]{8}(-?[0-9a-f]{4}){2}[-0-9a-f]*",
}
_MAX_TITLE_LINES = 10
_DATA_SUFFIXES = (".flac", ".ogg", ".webp", ".npy", ".npz", ".pt", ".dcm", ".gz", ".parquet", ".tfrecord")
_VALUE_TYPE = (
    r"(?i)u?(int|integer|bigint|smallint|long|float|double|number|numeric|real|decimal|continuous"
    r"|bool|boolean|date|datetime|timestamp|time)\d*(\(.*\)|\[.*\])?"
)
_TEXT_TYPE = r"(?i)(str|string|text|bytes|object|n?(var)?char|character)\d*(\(.*\))?"
_CATEGORY_TYPE = "(?i)cat|category|categorical|factor|nominal|ordinal|discrete|enum"


class Row(NamedTuple):
    cells: list[str]
    line: int
    end: int
    """Where the next line starts in the text."""
    next_line: int
    is_quoted: bool
    has_stray_quote: bool

    @property
    def filled(self) -> list[str]:
        return [text for cell in self.cells if (text := cell.strip())]

    @property
    def span(self) -> int:
        """The number of cells up to the last that is not empty."""
        return max((number for number, cell in enumerate(self.cells, 1) if cell.strip()), default=0)

    def cell(self, place: int) -> str:
        return self.cells[place].strip() if place < len(self.cells) else ""

    def __str__(self) -> str:
        return f"line {self.line} ({', '.join(repr(cell[:30]) for cell in self.filled[:3])})"


def usual_width(rows: list[Row]) -> tuple[int, int]:
    """The most common number of cells, and how many rows have it. In a tie, the larger number wins."""
    return max(Counter(len(row.cells) for row in rows).items(), key=lambda pair: pair[::-1], default=(1, 0))


def find_header(path: str, rows: list[Row], line: int | None) -> tuple[Row | None, int]:
    """The header, and the place of the first row of data. `line` is the user's choice, or 0 for none."""
    if line == 0:
        return None, 0
    place = _detected(path, rows) if line is None else _place_of_line(path, rows, line)
    types = rows[place + 1] if place + 1 < len(rows) else None
    if types and _names_types_of(types, rows[place + 2 :]):
        warn(f"{path}: {types} names the types of the columns, so it is not converted.")
        return rows[place], place + 2
    if (
        types
        and line is None
        and len(types.filled) > 1
        and all(re.fullmatch(_TEXT_TYPE, c) for c in types.filled)
    ):
        warn(
            f"{path}: {types} may name types, but is converted as data. Remove it, or pass --header "
            f"{rows[place].line}."
        )
    return rows[place], place + 1


def _place_of_line(path: str, rows: list[Row], line: int) -> int:
    for place, row in enumerate(rows):
        if row.next_line > line:
            return place
    raise ValueError(f"the header must be among the first {len(rows)} rows of {path}, not on line {line}")


def _detected(path: str, rows: list[Row]) -> int:
    place = _first_of_table(rows)
    titles = [row for row in rows[:place] if not row.cell(0).lower().startswith("sep=")]
    if _is_above_header(rows[place], rows[place + 1 :]):
        warn(f"{path}: {rows[place]} names the types of the columns, so it is not converted.")
        place += 1
    header, data = rows[place], rows[place + 1 :]
    columns = [(cell.strip(), _values(data, place)) for place, cell in enumerate(header.cells)]
    # A name above numbers or dates leaves no doubt.
    is_certain = any(_is_name(name) and _form_of_most(values) for name, values in columns)
    for title in titles:
        _check_title(path, title, header, is_certain)
    if is_certain and (sum(len(title.filled) > 1 for title in titles) > 1 or len(titles) > _MAX_TITLE_LINES):
        warn(
            f"{path}: the {len(titles)} rows from {titles[0]} on are left out, because the table starts at "
            f"{header}. If they are data, give them the same columns. To confirm, pass --header "
            f"{header.line}."
        )
    if len(header.cells) == 1 and data and _is_split_by_spaces(header, data):
        warn(f"{path} is read as one column, {header}. If spaces separate its columns, pass --delimiter ' '.")
    numbers = [(name, values) for name, values in columns if re.fullmatch(NUMBER, name)]
    if numbers and not _are_years(numbers):
        if len(numbers) < 2 or [name for name, _ in numbers] != list(map(str, range(len(numbers)))):
            raise _unclear(path, f"{header} has numbers, which may be values or names", header)
        if (
            not is_certain
            and header.cell(0)
            and all(value.isdigit() for _, values in numbers for value in values)
        ):
            _warn_of_guess(path, header)
    elif not is_certain and not numbers:
        for name, values in columns:
            if (form := _form_of(name)) and form == _form_of_most(values):
                raise _unclear(
                    path, f"{header} looks like data, since {name[:40]!r} is like the cells below it", header
                )
        if _resembles_data(columns):
            _warn_of_guess(path, header)
    return place


def _is_split_by_spaces(header: Row, data: list[Row]) -> bool:
    counts = {len(row.cell(0).split()) for row in data}
    has_numbers = all(any(re.fullmatch(NUMBER, word[:99]) for word in row.cell(0).split()) for row in data)
    return has_numbers and len(header.cell(0).split()) > 1 and counts == {len(header.cell(0).split())}


def _first_of_table(rows: list[Row]) -> int:
    """Skips titles and notes, which have fewer cells than the table or fill only its first columns."""
    width = usual_width(rows)[0]
    used = max(row.span for row in rows if len(row.cells) == width)

    def is_in_table(row: Row) -> bool:
        # The header may lack a trailing delimiter that the rows have, or the other way round.
        if len(row.cells) != width:
            return used <= row.span <= width
        return row.span >= used or len(row.filled) > max(used // 2, 1)

    return next(place for place, row in enumerate(rows) if is_in_table(row))


def _check_title(path: str, title: Row, header: Row, is_certain: bool) -> None:
    is_adjacent, cells = title.next_line == header.line, len(title.filled)
    if (cells > 2 and 2 * cells > header.span) or (cells > 1 and is_adjacent and not is_certain):
        raise bad_input(
            path,
            f"{title} has {title.span} cells, but the rows below it have {header.span}. If it is a title, "
            "pass "
            f"--header {header.line}. If it is the header, give every column a name (R leaves out the "
            "first), "
            "or choose another --delimiter.",
        )
    if not is_certain and (cells > 1 or is_adjacent):
        warn(
            f"{path}: {title} is taken for a title and left out, and {header} for the header. "
            "To confirm or change that, give the header's line with --header."
        )


def _unclear(path: str, cause: str, header: Row) -> SchemaError:
    return bad_input(
        path, f"{cause}. Pass --header {header.line} if it names the columns, or --header 0 if nothing does."
    )


def _warn_of_guess(path: str, header: Row) -> None:
    warn(
        f"{path}: {header} is taken for the header, although it is like the rows below it. "
        f"Pass --header 0 if it is data, or --header {header.line} to confirm."
    )


def _values(rows: list[Row], place: int) -> list[str]:
    return [cell for row in rows if (cell := row.cell(place)).lower() not in MISSING_WORDS]


def _form_of(cell: str) -> str | None:
    if len(cell) > 1000:
        return None
    suffix = os.path.splitext(cell)[1].lower()
    form = next(
        (name for name, pattern in _FORMS.items() if re.fullmatch(pattern, cell, re.IGNORECASE)), None
    )
    return form or (
        "file" if len(suffix) > 2 and (suffix in mimetypes.types_map or suffix in _DATA_SUFFIXES) else None
    )


def _form_of_most(values: list[str]) -> str | None:
    first = values[:20]
    [(form, count)] = Counter(map(_form_of, first)).most_common(1) or [(None, 0)]
    return form if 2 * count > len(first) else None


def _is_name(cell: str) -> bool:
    return cell.lower() not in MISSING_WORDS and not _form_of(cell)


def _resembles_data(columns: list[tuple[str, list[str]]]) -> bool:
    """Whether a name is a value too, or every name is spelled like the values below it."""
    if not any(values for _, values in columns):
        return False
    if any(name in values or name.lower() in MISSING_WORDS[1:] for name, values in columns):
        return True
    are_identifiers = all(re.fullmatch(r"[a-z_]*", name) for name, _ in columns)
    return not are_identifiers and all(
        _spelling(name) in map(_spelling, values) for name, values in columns if name
    )


def _spelling(cell: str) -> tuple[bool, ...]:
    return cell[:1].isupper(), cell.isupper(), any(map(str.isdigit, cell[:100])), cell.count(" ") > 2


def _are_years(numbers: list[tuple[str, list[str]]]) -> bool:
    """Whether the names are evenly spaced years, above values that are not."""
    is_year = re.compile(r"(18|19|20|21)\d\d").fullmatch
    if not all(is_year(name) for name, _ in numbers):
        return False
    steps = {int(later) - int(earlier) for (earlier, _), (later, _) in itertools.pairwise(numbers)}
    values = [value for _, values in numbers for value in values]
    return (
        len(steps) == 1
        and 0 < abs(steps.pop()) <= 10
        and 2 * len(list(filter(is_year, values))) < len(values)
    )


def _is_type_row(row: Row) -> bool:
    patterns = (_VALUE_TYPE, _TEXT_TYPE, _CATEGORY_TYPE)
    return all(any(re.fullmatch(pattern, cell) for pattern in patterns) for cell in row.filled)


def _names_types_of(row: Row, data: list[Row]) -> bool:
    """Words such as "date" and "cat" are values too, so a column of `data` must bear the types out."""
    return _is_type_row(row) and any(
        re.fullmatch(_VALUE_TYPE, cell.strip())
        and _form_of_most(_values(data, place)) in ("number", "boolean", "date")
        for place, cell in enumerate(row.cells)
    )


def _is_above_header(row: Row, below: list[Row]) -> bool:
    if not (below and _is_type_row(row)):
        return False
    has_repeats = len(set(row.filled)) < len(row.filled)
    are_names = len(below[0].filled) == len(row.filled) and all(map(_is_name, below[0].filled))
    return has_repeats or (are_names and not _is_type_row(below[0]) and _names_types_of(row, below[1:]))
