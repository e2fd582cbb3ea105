"""Splits as Arrow batches, which is how Ray and Spark take them."""

from collections.abc import Iterable, Iterator
from typing import Any

from .._selection import Selection
from .._tables.arrow import batches_of, expressible, pa, record_batch, table_schema
from .splits import Split


def for_tables(features: Selection, columns: Iterable[str] | None = None) -> Selection:
    """`features` with the specs that tables use, and only for `columns`."""
    schema = expressible(features.table_schema)
    if columns is None:
        return features._replace(schema=schema)
    return features._replace(schema={key: schema[key] for key in columns}, closed=False)


def record_batches(split: Split, features: Selection) -> Iterator[Any]:
    """An engine runs a task on each core, so each decodes on one thread."""
    schema = table_schema(features.schema)
    return (record_batch(batch, rows, schema) for rows, batch in split.read(1, features, text_as_bytes=True))


def columns_of(tables: Iterable[Any]) -> Iterator[dict[str, Any]]:
    for table in tables:
        yield from batches_of(pa.table(table))
