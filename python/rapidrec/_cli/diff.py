"""`diff`, which compares the records at equal positions."""

import itertools
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _native
from .._columns import BytesArray
from .._columns.nested import innermost
from .._columns.text import json_values
from .._read.dataset import plan_of
from .._read.plan import ReadPlan
from .._read.reader import read_payloads
from .._schema.inference import DEFAULT_SAMPLE_BYTES, SchemaStats
from .._util.errors import SchemaError
from .._util.progress import progress_bar
from .content import brief
from .output import counted, say, say_json, say_table, shows_progress
from .records import check_keys, columns_of
from .sources import dataset_of, types_of, warn_of_partitions

_PAYLOAD = "$payload"
_MAX_KEYS_SHOWN = 10


@dataclass
class _Comparison:
    records: list[int] = field(default_factory=lambda: [0, 0])
    differing: int = 0
    keys: Counter[str] = field(default_factory=Counter)
    """The number of records in which each key differs."""
    first: list[tuple[int, bytes, bytes]] = field(default_factory=list)


def diff(options: Namespace) -> bool:
    if options.a == options.b == "-":
        raise ValueError("only one side can be standard input")
    plans = [plan_of(dataset_of(Namespace(sources=[source]))) for source in (options.a, options.b)]
    types = types_of(options)
    for plan in plans:
        warn_of_partitions(plan, "they are not compared")
    check_keys(plans, [*types, *(options.columns or ())])
    # The start of a pipe is gone after the pass.
    samples = [_stats_of(plan, DEFAULT_SAMPLE_BYTES) if plan.files.pipe else None for plan in plans]
    found = _compare(plans, options.columns, options.records)
    options.if_cut_off = int(differs := bool(found.differing) or found.records[0] != found.records[1])
    schemas = [
        _specs(sample if plan.files.pipe else _stats_of(plan, None), options.columns) if differs else {}
        for plan, sample in zip(plans, samples, strict=True)
    ]
    specs = {key: [each.get(key) for each in schemas] for key in sorted({*schemas[0], *schemas[1]})}
    specs = {key: pair for key, pair in specs.items() if pair[0] != pair[1]}
    values = [(number, _values(pair, types, options.columns)) for number, *pair in found.first]
    if options.json:
        first = [
            {
                "record": number,
                "key": key,
                **{side: _as_json(column) for side, column in zip("ab", pair, strict=True)},
            }
            for number, columns in values
            for key, pair in columns.items()
        ]
        facts = {"same": not differs, "records": found.records, "differing": found.differing}
        say_json(facts | {"keys": dict(found.keys), "schema": specs, "first": first})
    elif differs:
        _say_differences(options, found, specs, values)
    return differs


def _compare(plans: list[ReadPlan], keys: list[str] | None, shown: int) -> _Comparison:
    found = _Comparison()
    with progress_bar(shows_progress(), None) as advance:
        for pair in _aligned(plans):
            start, lengths = found.records[0], [len(each) if each else 0 for each in pair]
            found.records = [old + more for old, more in zip(found.records, lengths, strict=True)]
            advance(max(lengths))
            if pair[0] is None or pair[1] is None:
                continue
            places, counts = _native.differences(pair[0], pair[1], keys)
            found.differing += len(places)
            for name, count in counts:
                found.keys[name[0] if name else _PAYLOAD] += count
            for place in places[: shown - len(found.first)].tolist():
                found.first.append((start + place, pair[0].get(place), pair[1].get(place)))
    return found


def _aligned(plans: list[ReadPlan]) -> Iterator[list[_native.Strings | None]]:
    """Payloads of both sides in equal numbers. A side that has ended gives None."""
    readers = [(batch.data for batch in read_payloads(plan) if batch.rows) for plan in plans]
    batches, starts = [next(reader, None) for reader in readers], [0, 0]
    while any(batches):
        count = min(len(batch) - start for batch, start in zip(batches, starts, strict=True) if batch)
        yield [
            batch if not batch or count == len(batch) else batch.take(np.arange(start, start + count))
            for batch, start in zip(batches, starts, strict=True)
        ]
        for side, batch in enumerate(batches):
            starts[side] += count
            if batch and starts[side] == len(batch):
                batches[side], starts[side] = next(readers[side], None), 0


def _stats_of(plan: ReadPlan, sample_bytes: int | None) -> SchemaStats | None:
    try:
        return plan.stats(sample_bytes)
    except SchemaError:
        return None


def _specs(stats: SchemaStats | None, keys: list[str] | None) -> dict[str, str]:
    return {
        name: "several kinds" if each.conflict else repr(each.spec(stats.records))
        for name, each in (zip(stats.names, stats.features, strict=True) if stats else ())
        if stats and (keys is None or name in keys)
    }


def _values(payloads: list[bytes], types: dict[str, str], keys: list[str] | None) -> dict[str, list[Any]]:
    """The columns of two records that differ. A side that lacks one has None."""
    first, second = (_native.Strings([payload]) for payload in payloads)
    names = [name for name, _ in _native.differences(first, second, keys)[1]]
    if None in names:
        return {_PAYLOAD: [BytesArray([payload]) for payload in payloads]}
    sides = [_shown_columns(payload, types) for payload in payloads]
    columns = {}
    for key, is_list in filter(None, names):
        name = (
            f"{key}_list" if is_list and any(f"{key}_list" in side and key in side for side in sides) else key
        )
        columns[name] = [side.get(name) for side in sides]
    return columns


def _shown_columns(payload: bytes, types: dict[str, str]) -> dict[str, Any]:
    try:
        return columns_of(payload, types)
    except ValueError:
        # One side may hold another kind than the type is for.
        return columns_of(payload)


def _as_json(column: Any) -> Any:
    return None if column is None else json_values(column)[0]


def _say_differences(
    options: Namespace,
    found: _Comparison,
    specs: dict[str, list[str | None]],
    values: list[tuple[int, dict[str, list[Any]]]],
) -> None:
    say(f"A: {options.a}, {counted(found.records[0], 'record')}")
    say(f"B: {options.b}, {counted(found.records[1], 'record')}")
    if specs:
        say()
        say_table(
            [
                ("Schema", "A", "B"),
                *((key, *(spec or "absent" for spec in pair)) for key, pair in specs.items()),
            ]
        )
    say()
    shared = min(found.records)
    if not found.differing:
        longer, extra = "AB"[found.records[0] == shared], max(found.records) - shared
        say(f"The first {shared:,} are the same, and {longer} has {extra:,} more.")
        return
    keys = ", ".join(f"{key} in {count:,}" for key, count in found.keys.most_common(_MAX_KEYS_SHOWN))
    more = (
        f" and {len(found.keys) - _MAX_KEYS_SHOWN:,} more keys" if len(found.keys) > _MAX_KEYS_SHOWN else ""
    )
    say(f"Differences in {found.differing:,} of {counted(shared, 'record')}: {keys}{more}")
    for number, columns in values:
        say(f"record {number}")
        for key, pair in itertools.islice(columns.items(), _MAX_KEYS_SHOWN):
            shown = ["absent" if column is None else brief(column[0]) for column in pair]
            say(f"  {key}: {shown[0]} -> {shown[1]}{_first_difference(pair) if shown[0] == shown[1] else ''}")


def _first_difference(columns: list[Any]) -> str:
    """Says where two values differ that look the same when they are cut short."""
    first, second = (innermost(column) for column in columns)
    items = [
        each._flat().tolist() if isinstance(each, BytesArray) else list(each.ravel())
        for each in (first, second)
    ]
    for place, (old, new) in enumerate(zip(*items, strict=False)):
        if isinstance(old, bytes) and isinstance(new, bytes) and old != new:
            start = next(
                (at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]),
                min(len(old), len(new)),
            )
            part = slice(start, start + 20)
            return f" (value {place}, from byte {start}: {old[part]!r} -> {new[part]!r})"
        if old != new and (old == old or new == new):
            return f" (value {place}: {brief(old)} -> {brief(new)})"
    return " (they differ in their kind, their nesting or the bits of a NaN)"
