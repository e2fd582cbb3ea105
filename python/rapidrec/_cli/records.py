"""Decodes single records for display."""

from collections.abc import Collection, Mapping
from typing import Any

from .. import _native
from .._columns import BytesArray
from .._columns.decoder import decoder
from .._read.plan import ReadPlan
from .._schema.inference import DEFAULT_SAMPLE_BYTES, SchemaStats, unknown_key
from .._util.errors import SchemaError


def columns_of(
    payload: bytes, types: Mapping[str, str] | None = None, keys: Collection[str] | None = None
) -> dict[str, Any]:
    """Parses one record alone, so that other records cannot conflict with its inferred schema."""
    payloads = _native.Strings([payload])
    try:
        schema = SchemaStats(_native.stats_of_payloads(payloads)).schema(keys)
        columns = decoder(schema).parse(payloads)
    except SchemaError:
        return {"$payload": BytesArray([payload])}
    if typed := schema.keys() & (types or {}):
        from ..convert._types import retyped

        assert types is not None
        columns |= decoder({key: retyped(key, schema[key], types[key], columns[key]) for key in typed}).parse(
            payloads
        )
    return columns


def check_keys(plans: Collection[ReadPlan], keys: Collection[str]) -> None:
    """Raises if one of `keys` is in none of the plans' samples, which most likely is a typing mistake."""
    known: dict[str, None] = {}
    # The small sample nearly always has the keys, and keeps `head` quick.
    for size in (1 << 16, DEFAULT_SAMPLE_BYTES):
        if known.keys() >= set(keys):
            return
        known |= {name: None for plan in plans for name in plan.stats(size).names}
    for key in (key for key in keys if known and key not in known):
        raise unknown_key(key, list(known), "the sampled records")
