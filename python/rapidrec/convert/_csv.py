"""Converts CSV files to records, in batches."""

import functools
import re
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, Unpack

from .._storage.names import PathLike
from .._util.extras import require
from .._util.prefetch import prefetched
from ._common import (
    Converted,
    WriteOptions,
    bad_input,
    check_typed_keys,
    exact_floats,
    given_types,
    input_files,
    store,
)
from ._csv_layout import Layout, find_layout, open_text

_BLOCK_BYTES = 2 << 20


def from_csv(
    source: PathLike,
    destination: PathLike,
    *,
    types: Mapping[str, Any] | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    encoding: str = "utf-8",
    **options: Unpack[WriteOptions],
) -> Converted:
    """Converts CSV or TSV files to TFRecord, with one record for each row. Needs the `arrow` extra.

    For an empty cell, the record omits that key.

    Args:
        source: A file, a glob or a folder.
        destination: The output path, as for `rapidrec.write`.
        types: Maps column names to "int64", "float32", "float64", "bool" or "str". Other types are inferred.
        delimiter: The character between cells. By default, a comma, semicolon, tab or "|" is detected.
        decimal: The decimal mark, "." or ",". By default it is detected from the numbers.
        header: The line number of the header, from 1, or 0 if there is none. By default it is detected.
        encoding: The text encoding of the files.
    """
    delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
        raise ValueError(f"the delimiter must be one ASCII character or 'tab', not {delimiter!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    files = _CsvFiles(
        input_files(source, (".csv", ".tsv")), given_types(types), delimiter, decimal, header, encoding
    )
    # The first batch usually shows each column's kind. If a kind changes later, scan all rows and restart.
    rows = files.scan() if options.get("shards") else None
    try:
        return store(destination, files.batches(), rows, exact_floats(files.types), options)
    except _WidenedError:
        rows = files.scan()
        return store(destination, files.batches(), rows, exact_floats(files.types), options)


class _WidenedError(Exception):
    """A column needs a wider kind than the one that its earlier rows were written with."""


class _CsvFiles:
    def __init__(
        self,
        paths: list[str],
        types: dict[str, str],
        delimiter: str | None,
        decimal: str | None,
        header: int | None,
        encoding: str,
    ) -> None:
        from ._csv_column import CsvColumn

        self.types, self._encoding = types, encoding
        self._layouts: dict[str, Layout] = {}
        for path in paths:
            try:
                self._layouts[path] = find_layout(path, encoding, delimiter, header)
            except UnicodeError:
                raise self._encoding_error(path) from None
            except LookupError:
                raise ValueError(f"there is no encoding called {encoding!r}") from None
        first = self._layouts[paths[0]]
        for path, layout in self._layouts.items():
            if odd := sorted(set(layout.names) ^ set(first.names)):
                raise bad_input(
                    path, f"its columns differ from those of {paths[0]}: only one has {odd[0]!r}."
                )
            if (layout.decimal or first.decimal) != (first.decimal or layout.decimal):
                raise bad_input(
                    path, f"its decimal mark differs from that of {paths[0]}. Convert each alone."
                )
        check_typed_keys(types, first.names, paths[0])
        decimal = decimal or first.decimal
        self._columns = [CsvColumn(name, types.get(name), decimal, first.delimiter) for name in first.names]

    def scan(self) -> int:
        """Reads all rows to find each column's final kind, and returns the number of rows."""
        return sum(len(next(iter(batch.values()))) for batch in self._converted())

    def batches(self) -> Iterator[dict[str, Any]]:
        written = ["empty"] * len(self._columns)
        for batch in self._converted():
            kinds = [column.kind for column in self._columns]
            for old, new in zip(written, kinds, strict=True):
                if old not in ("empty", new) and (old, new) != ("missing", "str"):
                    raise _WidenedError
            written = kinds
            yield batch

    def _converted(self) -> Iterator[dict[str, Any]]:
        for path, layout in self._layouts.items():
            rows = 0
            for cells in prefetched(self._cells(path, layout), 2):
                yield {
                    column.name: column.convert(cells[column.name], path, rows) for column in self._columns
                }
                rows += len(cells)

    def _cells(self, path: str, layout: Layout) -> Iterator[Any]:
        """Batches of text in which empty cells are null, without blank rows."""
        pa, csv = require("pyarrow", "arrow"), require("pyarrow.csv", "arrow")
        is_blank = re.compile(rf'[\s"{re.escape(layout.delimiter)}]*').fullmatch
        reading = csv.ReadOptions(
            use_threads=False,
            block_size=_BLOCK_BYTES,
            skip_rows=layout.lines_before,
            column_names=layout.names,
            encoding=self._encoding,
        )
        parsing = csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "skip" if is_blank(row.text) else "error",
        )
        as_text = csv.ConvertOptions(
            column_types=dict.fromkeys(layout.names, pa.string()), null_values=[""], strings_can_be_null=True
        )
        last_cell = None
        try:
            for batch in csv.open_csv(path, reading, parsing, as_text):
                if len(batch := _without_blanks(batch, layout.is_spaced)):
                    last_cell = batch.columns[-1][-1].as_py()
                    yield batch
        except UnicodeError:
            raise self._encoding_error(path) from None
        except pa.ArrowInvalid as error:
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                raise self._parse_error(path, layout, str(error)) from None
        if last_cell and re.search("[\r\n]", last_cell):
            # Arrow reads an unclosed quote, and all the rows after it, as one cell.
            with open_text(path, self._encoding) as file:
                [last_line] = deque(
                    (line for line in file if line.strip(layout.delimiter + " \t\r\n")), maxlen=1
                )
            if not last_line.rstrip().endswith('"'):
                raise bad_input(
                    path, f"the quote before {last_cell[:40]!r} is never closed. Close or remove it."
                )

    def _parse_error(self, path: str, layout: Layout, cause: str) -> Exception:
        if "UTF8" in cause:
            return self._encoding_error(path)
        if "straddl" in cause:
            return bad_input(path, "a row exceeds the limit of 2 MiB, or a quote is never closed.")
        cause = cause.removeprefix("CSV parse error: ")
        return bad_input(
            path,
            f"{cause}. The delimiter used is {layout.delimiter!r} and the header begins with "
            f"{layout.names[:3]}. Correct the row, or choose with --delimiter and --header.",
        )

    def _encoding_error(self, path: str) -> Exception:
        return bad_input(
            path, f"the text is not {self._encoding}. Name its encoding, as in --encoding cp1252."
        )


def _without_blanks(batch: Any, is_spaced: bool) -> Any:
    pa, pc = require("pyarrow", "arrow"), require("pyarrow.compute", "arrow")
    if is_spaced:
        trimmed = (pc.utf8_ltrim(cells, " ") for cells in batch.columns)
        columns = [pc.if_else(pc.equal(cells, ""), pa.scalar(None, pa.string()), cells) for cells in trimmed]
        batch = pa.RecordBatch.from_arrays(columns, schema=batch.schema)
    if all(cells.null_count for cells in batch.columns):
        return batch.filter(functools.reduce(pc.or_, (cells.is_valid() for cells in batch.columns)))
    return batch
