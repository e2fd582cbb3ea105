"""Converts to and from Arrow batches, which Ray and Spark use."""

from collections.abc import Iterable, Iterator
from typing import Any

from .._columns.arrow import batches_of, pa, record_batch, table_schema
from .._schema.projection import Projection
from .splits import Split


def record_batches(split: Split, columns: Projection) -> Iterator[Any]:
    """An engine runs a task on each core, so each task decodes on one thread."""
    schema, batches = table_schema(columns.schema), split.read(1, columns, text_as_bytes=True)
    return (record_batch(batch.data, batch.rows, schema) for batch in batches)


def columns_of(tables: Iterable[Any]) -> Iterator[dict[str, Any]]:
    for table in tables:
        yield from batches_of(pa.table(table))
