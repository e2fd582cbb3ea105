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
    # One thread reads the least ahead.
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
    """One record as a batch of its own, so that no other can disagree with it."""
    try:
        return parse([payload])
    except SchemaError:
        return {"$payload": BytesArray([payload])}
