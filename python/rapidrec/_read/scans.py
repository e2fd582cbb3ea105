"""Lets Polars and DuckDB read a plan, and tell the reader which columns and how many rows they need."""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from .._columns.arrow import pa, table_schema
from .._util.extras import require
from .arrow import for_arrow, record_batches
from .plan import ReadPlan


def scan(plan: ReadPlan, columns: Sequence[str] | None) -> Generator[Any, None, None]:
    """Record batches of `columns`. No other column is decoded."""
    projection = for_arrow(plan.projection())
    # With every column wanted, a key that the sample did not have must still be noticed.
    if columns is not None and set(columns) != projection.schema.keys():
        projection = for_arrow(projection, columns)
    for batch in record_batches(replace(plan, columns=projection)):
        yield batch if columns is None else batch.select(columns)


def lazy_frame(plan: ReadPlan) -> Any:
    polars, plugins = require("polars", "polars"), require("polars.io.plugins", "polars")
    schema = table_schema(for_arrow(plan.projection()).schema)

    def frames(
        with_columns: list[str] | None, predicate: Any, n_rows: int | None, _: int | None
    ) -> Iterator[Any]:
        # Polars stops at a batch of no columns, even if it wants only their number of rows.
        with closing(scan(plan, schema.names[:1] if with_columns == [] else with_columns)) as batches:
            for batch in batches:
                frame = polars.from_arrow(batch[:n_rows], rechunk=False)
                yield frame if predicate is None else frame.filter(predicate)
                if n_rows is not None and (n_rows := n_rows - len(frame)) <= 0:
                    return

    return plugins.register_io_source(frames, schema=polars.from_arrow(schema.empty_table()).schema)


def _is_named_in(key: str, text: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(key)}(?!\w)", text) is not None


def duckdb_table(plan: ReadPlan, watch: Callable[[Iterator[Any]], Iterator[Any]]) -> Any:
    """An object to register in DuckDB. The batches of each scan pass through `watch`.

    DuckDB tells an Arrow stream nothing. It passes its columns and its filter only to an Arrow dataset.
    """
    table = table_schema(for_arrow(plan.projection()).schema)

    class Scanner:
        def __init__(self, columns: list[str], condition: Any) -> None:
            self._columns, self._condition = columns, condition

        def to_reader(self) -> Any:
            batches = watch(scan(plan, self._columns) if self._condition is None else self._filtered())
            return pa.RecordBatchReader.from_batches(pa.schema(map(table.field, self._columns)), batches)

        def _filtered(self) -> Iterator[Any]:
            # An expression does not list its columns, but its text has their names.
            text = str(self._condition)
            needed = [key for key in table.names if key in self._columns or _is_named_in(key, text)]
            for batch in scan(plan, needed):
                yield from pa.table(batch).filter(self._condition).select(self._columns).to_batches()

    class Table(require("pyarrow.dataset", "arrow").Dataset):  # type: ignore[misc]
        schema = table

        def __init__(self) -> None:
            """The base class has no constructor that Python may call."""

        def scanner(self, columns: list[str] | None = None, filter: Any = None) -> Scanner:
            return Scanner(table.names if columns is None else columns, filter)

    return Table()
