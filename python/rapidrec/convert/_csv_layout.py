"""Detects how a CSV file is written from its start: the delimiter, the quotes and the decimal mark."""

import re
from collections import Counter
from typing import NamedTuple

from .. import _native
from ._common import bad_input
from ._csv_escapes import unmarked
from ._csv_header import NUMBER, Row, find_header, usual_width

_SAMPLE_ROWS = 200
_DELIMITERS = ",;\t|"
# Matches numbers in which `mark` must be the decimal mark, and cannot be a thousands separator.
_DECIMAL = (
    r"[-+]?(?![1-9]\d{{0,2}}[{mark}]\d{{3}}$)(\d*|\d{{1,3}}([{other}]\d{{3}})+)[{mark}]\d+([eE][-+]?\d+)?"
)


class Dialect(NamedTuple):
    delimiter: str
    quote: str | None
    is_spaced: bool = False
    """Whether a space follows each delimiter."""


class Shape(NamedTuple):
    """`rapidrec_core::csv::Shape` documents the fields."""

    columns: int
    min_cells: int
    usual_cells: int
    has_empty_text: bool


class Choices(NamedTuple):
    """The options of `from_csv` that replace detection."""

    delimiter: str | None
    quote: str | None
    header: int | None


class Layout(NamedTuple):
    dialect: Dialect
    shape: Shape
    names: list[str]
    start: int
    """Where the data starts, in bytes of UTF-8."""
    first_line: int
    decimals: dict[str, str]
    """The decimal mark of each column whose first rows show one."""

    @property
    def decimal(self) -> str | None:
        return min(self.decimals.values(), default=None)


class Sample(NamedTuple):
    """The start of a file, as UTF-8."""

    text: bytes
    is_whole: bool

    def rows(self, dialect: Dialect) -> list[Row]:
        return [Row(*each) for each in _native.sample_csv(self.text, dialect, self.is_whole, _SAMPLE_ROWS)[0]]

    def has_stray_quotes(self, dialect: Dialect) -> bool:
        rows, is_left_open = _native.sample_csv(self.text, dialect, self.is_whole, _SAMPLE_ROWS)
        return is_left_open or any(Row(*each).has_stray_quote for each in rows)


def find_layout(path: str, sample: Sample, choices: Choices) -> Layout:
    quote = None if choices.quote == "none" else choices.quote or '"'
    dialect = Dialect(choices.delimiter or _likely_delimiter(path, sample, quote), quote)
    if choices.quote is None:
        dialect = _without_stray_quotes(sample, dialect)
    if not (rows := sample.rows(dialect)):
        raise bad_input(
            path,
            "the file has no rows."
            if not sample.text.strip(b' \t\r\n"' + dialect.delimiter.encode())
            else "its first row exceeds the limit of 2 MiB, or has a quote that is never closed.",
        )
    spaced = next((row.cells for row in rows if len(row.cells) == usual_width(rows)[0]), [])
    if len(spaced) > 1 and all(cell.startswith(" ") for cell in spaced[1:]) and choices.header != 0:
        rows = sample.rows(dialect := dialect._replace(is_spaced=True))
    header, first = find_header(path, rows, choices.header)
    data = rows[first:]
    cells = header.cells if header else [""] * usual_width(rows)[0]
    names = [unmarked(name.strip()) or f"column_{number}" for number, name in enumerate(cells, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise bad_input(
            path, f"two columns are named {repeated[0]!r}. Rename one, or choose a line with --header."
        )
    min_cells = header.span if header else max(row.span for row in rows if len(row.cells) == len(cells))
    # Where everything is in quotes, so are missing values.
    shape = Shape(len(names), min_cells, usual_width(data or rows)[0], not (header or rows[0]).is_quoted)
    start, line = (rows[first - 1].end, rows[first - 1].next_line) if first else (0, 1)
    marks = {name: _decimal_mark(data, place, dialect.delimiter) for place, name in enumerate(names)}
    return Layout(dialect, shape, names, start, line, {name: mark for name, mark in marks.items() if mark})


def _without_stray_quotes(sample: Sample, dialect: Dialect) -> Dialect:
    """Most programs that write tabs do not quote. One quote that encloses no cell shows such a file."""
    if dialect.delimiter != "\t" or not sample.has_stray_quotes(dialect):
        return dialect
    rows = sample.rows(plain := dialect._replace(quote=None))
    width = usual_width(rows)[0]
    widths = [len(row.cells) for row in rows]
    return plain if set(widths[widths.index(width) :]) == {width} else dialect


def _likely_delimiter(path: str, sample: Sample, quote: str | None) -> str:
    scores = {}
    for delimiter in _DELIMITERS:
        rows = sample.rows(_without_stray_quotes(sample, Dialect(delimiter, quote)))
        width, count = usual_width(rows)
        # Decimal commas split the data evenly too, but not the header.
        first = next((row for row in rows if len(row.cells) == width or _is_short_header(row, rows)), None)
        if width > 1 and first:
            has_stray_quotes = any(row.has_stray_quote for row in rows)
            scores[delimiter] = (not any(map(_has_number, first.filled)), count, not has_stray_quotes, width)
    if not scores:
        return "\t" if path.lower().removesuffix(".gz").endswith((".tsv", ".tab")) else ","
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise bad_input(
            path, f"both {best[0]!r} and {best[1]!r} could be the delimiter. Choose with --delimiter."
        )
    return best[0]


def _is_short_header(row: Row, rows: list[Row]) -> bool:
    """Whether `row` lacks only the trailing delimiters that the others have."""
    return row is rows[0] and row.span > 1 and all(other.span <= row.span for other in rows)


def _has_number(cell: str) -> bool:
    return any(re.fullmatch(NUMBER, part.strip()) for part in re.split(f"[{_DELIMITERS}]", cell[:1000]))


def _decimal_mark(rows: list[Row], place: int, delimiter: str) -> str | None:
    """If the delimiter is a comma, "1,5" could be a list, so it is ignored."""
    cells = [row.cell(place)[:100] for row in rows]
    for mark, other in [(",", "."), (".", ",")][delimiter == "," :]:
        if any(map(re.compile(_DECIMAL.format(mark=mark, other=other)).fullmatch, cells)):
            return mark
    return None
