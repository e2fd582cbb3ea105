"""Reads the cells of one CSV file, and explains its doubtful lines."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .. import _native
from .._util.errors import warn
from .._util.extras import require
from ._common import bad_input
from ._csv_layout import Choices, Sample, find_layout
from ._inputs import Input

_BLOCK_LEN = 2 << 20
_QUOTE_ADVICE = "If the quotes of this file are part of its text, pass --quote none."


class CsvFile:
    def __init__(self, source: Input, encoding: str, choices: Choices) -> None:
        self.name, self._source, self._encoding, self._choices = source.name, source, encoding, choices
        # The message for each kind of doubt, or None once it has been given.
        self._doubts: dict[str, str | None] = {}
        with self._opened() as file:
            text = file.read(2 * _BLOCK_LEN)
        if text.count("\0") > len(text) // 10:
            raise bad_input(
                self.name, f"this is not {encoding} text. If it is CSV, name its encoding with --encoding."
            )
        self.layout = find_layout(self.name, Sample(text.encode(), len(text) < 2 * _BLOCK_LEN), choices)

    @contextmanager
    def _opened(self) -> Iterator[io.TextIOWrapper]:
        try:
            with self._source.text(self._encoding, newline="") as file:
                yield file
        except UnicodeError:
            raise bad_input(
                self.name, f"the text is not {self._encoding}. Name its encoding, as in --encoding cp1252."
            ) from None
        except LookupError:
            raise ValueError(f"there is no encoding called {self._encoding!r}") from None

    def cells(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Batches of text, each with its number of rows. Empty cells are null. Blank rows are left out."""
        pa, layout = require("pyarrow", "arrow"), self.layout
        text, line, skip, is_last = b"", layout.first_line, layout.start, False
        with self._opened() as file:
            while not is_last:
                block = file.read(max(_BLOCK_LEN, skip))
                text, skip, is_last = text + block.encode()[skip:], 0, not block
                table = _native.split_csv(text, line, is_last, layout.dialect, layout.shape)
                for remark, number, cells, start in table["findings"]:
                    self._note(remark, number, cells, text[start : start + 80].splitlines()[0])
                text, line = text[table["len"] :], table["next_line"]
                if len(text) > _BLOCK_LEN:
                    problem = f"a row exceeds the limit of 2 MiB, or a quote is never closed. {_QUOTE_ADVICE}"
                    raise bad_input(self.name, problem, f"line {line}")
                if rows := table["rows"]:
                    arrays = (
                        pa.StringArray.from_buffers(rows, *map(pa.py_buffer, each))
                        for each in table["columns"]
                    )
                    yield rows, dict(zip(layout.names, arrays, strict=True))

    def _note(self, remark: str, line: int, cells: int, start: bytes) -> None:
        layout, row = self.layout, repr(start.decode(errors="ignore"))
        match remark:
            case "WrongWidth":
                hint = (
                    " If every row has one more, name the first column too."
                    if cells == len(layout.names) + 1
                    else ""
                )
                problem = (
                    f"{row} has {cells} cells, but there are {len(layout.names)} columns, which begin with "
                    f"{layout.names[:3]}. The delimiter used is {layout.dialect.delimiter!r}. Correct the "
                    "row, or "
                    f"choose with --delimiter, --header and --quote.{hint}"
                )
                raise bad_input(self.name, problem, f"line {line}")
            case "OpenQuote":
                raise bad_input(
                    self.name, f"a quote in {row} is never closed. {_QUOTE_ADVICE}", f"line {line}"
                )
            case "SurplusSeparator":
                doubt = (
                    f"{row} ends in more delimiters than most rows, and they are ignored. If one of its "
                    "values "
                    "holds a delimiter, put that value in quotes."
                )
            case "AfterBlankLine":
                doubt = (
                    "the blank line above is left out. If it is a missing value of the only column, write it "
                    'as "".'
                )
            case "StrayQuote":
                doubt = f"a quote in {row} encloses no whole cell, so it is kept as text. {_QUOTE_ADVICE}"
            case _ if self._choices.quote is None:
                doubt = (
                    f"quotes join {row} and the next lines into one row, although each could be a row of "
                    "its own. "
                    f"{_QUOTE_ADVICE} To confirm them, pass --quote '\"'."
                )
            case _:
                return
        self._doubts.setdefault(remark, f"{self.name}, line {line}: {doubt}")

    def report(self) -> None:
        """Warns of each kind of doubt once. Unlike `cells`, this runs on the caller's thread."""
        for remark, message in self._doubts.items():
            self._doubts[remark] = None
            if message:
                warn(message)
