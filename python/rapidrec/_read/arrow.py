"""Reads a plan as Arrow record batches. Needs the `arrow` extra."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from .._columns.arrow import arrow_compatible, pa, record_batch, table_schema
from .._schema.projection import Projection
from .plan import ReadPlan
from .reader import read_batches


def for_arrow(projection: Projection, columns: Iterable[str] | None = None) -> Projection:
    """`projection` with specs that have Arrow types. If `columns` are given, it keeps only those."""
    schema = arrow_compatible(projection.table_schema)
    if columns is None:
        return projection._replace(schema=schema)
    return projection._replace(schema={key: schema[key] for key in columns}, closed=False)


def arrow_stream(plan: ReadPlan) -> Any:
    """A lazy `pyarrow.RecordBatchReader`."""
    projection = for_arrow(plan.projection())
    schema = table_schema(projection.schema)
    batches = read_batches(replace(plan, columns=projection), text_as_bytes=True)
    return pa.RecordBatchReader.from_batches(
        schema, (record_batch(batch.data, batch.rows, schema) for batch in batches)
    )
