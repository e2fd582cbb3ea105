"""Reads a plan as Arrow record batches. Needs the `arrow` extra."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from .._columns import BytesArray
from .._columns.arrow import arrow_compatible, pa, record_batch, table_schema
from .._schema.fields import flatten
from .._schema.projection import Projection
from .._util.errors import SchemaError
from .plan import ReadPlan, ViewRows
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
    batches = record_batches(replace(plan, columns=projection))
    return pa.RecordBatchReader.from_batches(table_schema(projection.schema), batches)


def record_batches(plan: ReadPlan) -> Iterator[Any]:
    """The plan's columns must come from `for_arrow`."""
    projection = plan.projection()
    schema = table_schema(projection.schema)
    # The stage of a view decodes strings as bytes, and so does not check them.
    unchecked = [
        key
        for key, spec in projection.schema.items()
        if isinstance(plan.rows, ViewRows) and flatten(key, spec).dtype == "str"
    ]
    for batch in read_batches(plan, text_as_bytes=True):
        for key in unchecked:
            _check_text(key, batch.data[key])
        yield record_batch(batch.data, batch.rows, schema)


def _check_text(key: str, column: Any) -> None:
    if not isinstance(column, BytesArray):
        _check_text(key, column.values)
    elif column._flat().first_not_utf8() is not None:
        raise SchemaError(
            f"feature {key!r} has a value that is not UTF-8. Give it the dtype 'bytes' in overrides.",
            feature=key,
        )
