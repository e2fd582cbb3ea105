"""`head`."""

import itertools
from argparse import Namespace
from typing import Any

from .._columns import BytesArray, Masked, Ragged
from .._columns.text import json_values
from .._read.parse import parse
from .._util.errors import SchemaError
from .content import brief
from .output import say, say_json
from .sources import dataset_of


def head(options: Namespace) -> None:
    # One thread keeps the read-ahead as small as possible.
    dataset = dataset_of(options, threads=1)
    rows = map(_stored_fields, dataset.batches(1)) if options.message else map(columns_of, dataset.records())
    for number, columns in enumerate(itertools.islice(rows, options.records)):
        if options.json:
            say_json({key: json_values(column)[0] for key, column in columns.items()})
            continue
        say(f"record {number}")
        for key, column in columns.items():
            say(f"  {key}: {brief(column[0])}")


def _stored_fields(batch: dict[str, Any]) -> dict[str, Any]:
    """The columns of one message that have a value. A large type has many that do not."""
    return {key: column for key, column in batch.items() if _has_value(column)}


def _has_value(column: Any) -> bool:
    if isinstance(column, Masked):
        return bool(column.present.any())
    return _has_value(column.values) if isinstance(column, Ragged) else len(column) > 0


def columns_of(payload: bytes) -> dict[str, Any]:
    """Parses one record alone, so that other records cannot conflict with its inferred schema."""
    try:
        return parse([payload])
    except SchemaError:
        return {"$payload": BytesArray([payload])}
