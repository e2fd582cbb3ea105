"""`head`."""

import itertools
from argparse import Namespace
from typing import Any

from .._columns import BytesArray
from .._columns.text import json_values
from .._read.dataset import Dataset
from .._read.parse import parse
from .._util.errors import SchemaError
from .content import brief
from .output import say, say_json


def head(options: Namespace) -> None:
    # One thread keeps the read-ahead as small as possible.
    records = Dataset(options.sources, threads=1).records()
    for number, payload in enumerate(itertools.islice(records, options.records)):
        columns = columns_of(payload)
        if options.json:
            say_json({key: json_values(column)[0] for key, column in columns.items()})
            continue
        say(f"record {number}")
        for key, column in columns.items():
            say(f"  {key}: {brief(column[0])}")


def columns_of(payload: bytes) -> dict[str, Any]:
    """Parses one record alone, so that other records cannot conflict with its inferred schema."""
    try:
        return parse([payload])
    except SchemaError:
        return {"$payload": BytesArray([payload])}
