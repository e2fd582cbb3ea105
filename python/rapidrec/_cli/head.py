"""`head`."""

import itertools
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from .._columns import Masked, Ragged
from .._columns.nested import innermost
from .._columns.text import json_values
from .._read.dataset import plan_of
from .content import brief, float64_hint
from .output import say, say_json
from .records import check_keys, columns_of
from .sources import dataset_of, types_of, warn_of_partitions


def head(options: Namespace) -> None:
    types = types_of(options)
    # One thread keeps the read-ahead as small as possible.
    dataset = dataset_of(options, threads=1, columns=options.columns)
    if options.message:
        rows: Iterator[dict[str, Any]] = map(_stored_fields, dataset.batches(1))
    else:
        warn_of_partitions(plan_of(dataset), "they are not shown")
        check_keys([plan_of(dataset)], [*types, *(options.columns or ())])
        rows = (columns_of(payload, types, options.columns) for payload in dataset.records())
    for number, columns in enumerate(itertools.islice(rows, options.records)):
        if options.json:
            say_json({key: json_values(column)[0] for key, column in columns.items()})
            continue
        say(f"record {number}")
        for key, column in columns.items():
            hint = "" if key in types or options.message else float64_hint(key, innermost(column))
            say(f"  {key}: {brief(column[0])}{hint}")


def _stored_fields(batch: dict[str, Any]) -> dict[str, Any]:
    """The columns of one message that have a value. A large type has many that do not."""
    return {key: column for key, column in batch.items() if _has_value(column)}


def _has_value(column: Any) -> bool:
    if isinstance(column, Masked):
        return bool(column.present.any())
    return _has_value(column.values) if isinstance(column, Ragged) else len(column) > 0
