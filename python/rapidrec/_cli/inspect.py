"""`inspect`."""

import re
from argparse import Namespace
from contextlib import closing
from typing import Any

from .._read.dataset import plan_of
from .._read.reader import read_payloads
from .._schema.inference import unknown_key
from .._schema.specs import Spec, with_key
from .._util.prefetch import map_ahead
from .._util.progress import progress_bar
from .check import say_skipped
from .content import brief
from .feature import Feature
from .output import byte_size, counted, say, say_json, say_table, short_path, shows_progress
from .sources import skipping_dataset, types_of
from .summary import MessageSummary, Summary

_MAX_SKIPPED_SHOWN = 10
# More would only wait for the thread that collects the figures.
_MAX_THREADS = 4


def inspect(options: Namespace) -> bool:
    types, dataset = types_of(options), skipping_dataset(options, columns=options.columns)
    if options.images == "-":
        raise ValueError("standard output has the description, so give --images the name of a file")
    plan, files = plan_of(dataset), plan_of(dataset).files.snapshot()
    if options.images:
        plan.files.check_is_no_pipe("drawing its images too")
    summary = (
        MessageSummary(dataset.schema, options.stats)
        if options.message
        else Summary(options.columns, types, options.stats)
    )
    # The start of a pipe is gone after the pass.
    compression = " and ".join(sorted(set(files.compressions())))
    records, total, extremes, first = 0, 0, list[int](), b""
    threads = min(plan.budget.thread_count, _MAX_THREADS)
    decoded = map_ahead(
        lambda batch: (batch, summary.decode(batch.data)), read_payloads(plan), threads, threads
    )
    with progress_bar(shows_progress(), None) as advance, closing(decoded):
        for batch, found in decoded:
            payloads, cursor = batch.data, batch.position.cursor
            sizes, first = payloads.lengths(), first if records else payloads.get(0)
            records, total = records + len(sizes), total + int(sizes.sum())
            extremes = [min(int(sizes.min()), *extremes, 2**63), max(int(sizes.max()), *extremes, 0)]
            summary.add(found, len(sizes), cursor.file if cursor else None)
            advance(len(sizes))
    for key in [*types, *(options.columns or ())] if records and not options.message else ():
        if key not in summary.by_column():
            raise unknown_key(key, sorted(summary.names), "the data")
    features = summary.by_column()
    specs = summary.schema() | ({} if options.columns else plan.files.partition_specs())
    notes = {
        name: note for name, feature in features.items() if (note := _note(name, feature, dataset.files))
    }
    schema = {key: _as_code(spec) for key, spec in specs.items()}
    facts: dict[str, Any] = {
        "files": len(dataset.files),
        "bytes": sum(files.sizes),
        "compression": compression,
        "records": records,
        "record_bytes": {"least": extremes[0], "mean": total / records, "most": extremes[1]}
        if records
        else None,
        "payload": options.message or _payload_type(summary, first),
        "examined": summary.records + summary.non_examples,
        "features": {name: feature.as_json(summary.records) for name, feature in features.items()},
        "schema": schema,
        **({"notes": notes} if notes else {}),
        "damage": [each._asdict() for each in dataset.skipped],
    }
    if options.json:
        say_json(facts)
    else:
        _say_overview(facts, dataset.files[0], first if summary.non_examples else None)
        _say_features(features, summary.records)
        if options.stats:
            _say_distributions(facts["features"])
        if schema or (features and not options.message):
            _say_schema("overrides" if options.message else "schema", schema, notes)
        if dataset.skipped:
            say()
            say(f"Damaged: {counted(len(dataset.skipped), 'range')} lost. `rapidrec verify` lists them all.")
            say_skipped(dataset.skipped[:_MAX_SKIPPED_SHOWN])
    if options.images:
        from .sheet import draw_sheet

        drawn = draw_sheet(dataset, options.images, options.overwrite)
        if not options.json:
            say()
            say(f"Drew {counted(drawn, 'image')} in {options.images}")
    return bool(dataset.skipped)


def _as_code(spec: Spec) -> str:
    # A partition is found by its name.
    shown = spec if isinstance(spec.key, str) else with_key(spec, None)
    return re.sub(r"(?:^|(?<=\())([A-Z]\w+\()", r"rr.\1", repr(shown))


def _payload_type(summary: Summary, first: bytes) -> str | None:
    if summary.non_examples:
        return (
            "mixed" if summary.records else "TensorBoard events" if b"brain.Event:" in first[:40] else "other"
        )
    if not summary.records:
        return None
    return "SequenceExample" if any(is_list for _, is_list in summary.features) else "Example"


def _say_overview(facts: dict[str, Any], path: str, first_payload: bytes | None) -> None:
    more = f" and {facts['files'] - 1:,} more" if facts["files"] > 1 else ""
    rows = [
        ("Files", f"{short_path(path)}{more}, {byte_size(facts['bytes'])}"),
        ("Compression", facts["compression"]),
        ("Records", f"{facts['records']:,}"),
    ]
    if facts["records"]:
        rows.append(
            (
                "Record size",
                "{} to {}, mean {}".format(
                    *(byte_size(facts["record_bytes"][name]) for name in ("least", "most", "mean"))
                ),
            )
        )
        rows.append(
            (
                "Payload",
                facts["payload"]
                + (
                    ""
                    if first_payload is None
                    else ": not all Examples, so pass --proto and --message, or use Dataset.records()"
                ),
            )
        )
    if first_payload is not None:
        rows.append(("First record", brief(first_payload, 10)))
    say_table(rows)


def _say_features(features: dict[str, Feature], records: int) -> None:
    if not features:
        return
    say()
    say_table(
        [
            ("Feature", "Kind", "Length", "Missing", "Range", "Sample"),
            *((name, *_cells(each, records)) for name, each in features.items()),
        ]
    )


def _say_distributions(features: dict[str, Any]) -> None:
    rows: list[tuple[str, ...]] = [
        ("Feature", "Count", "Mean", "Std", "1%", "25%", "Median", "75%", "99%", "Most frequent")
    ]
    for name, feature in features.items():
        stats = feature["stats"]
        about, quantiles = (
            "" if stats["exact"] else "~",
            list(stats.get("quantiles", {}).values()) or [None] * 5,
        )
        frequent = (f"{value!r} ({about}{count:,})" for value, count in stats["most_frequent"][:3])
        moments = (_figure(stats.get(each)) for each in ("mean", "std"))
        rows.append(
            (
                name,
                f"{stats['count']:,}",
                *moments,
                *(_figure(each, about) for each in quantiles),
                ", ".join(frequent),
            )
        )
    say()
    say_table(rows)


def _figure(value: Any, prefix: str = "") -> str:
    if not isinstance(value, float):
        return value or ""
    return f"{prefix}{value:.0f}" if 1e6 <= abs(value) < 1e15 else f"{prefix}{value:.6g}"


def _note(name: str, feature: Feature, files: list[str]) -> str | None:
    """What its spec cannot say."""
    if others := feature.other_kinds:
        count, file = sum(feature.kinds[kind] for kind in others), feature.first_files[others[0]]
        where = "" if file is None or len(files) == 1 else f", first in {short_path(files[file])}"
        return f"it cannot read the {' and '.join(others)} values of {counted(count, 'record')}{where}"
    if feature.is_like_float64:
        return f"these 8 bytes may be rr.Raw('float64', ()): see --type {name}=float64"
    return None


def _say_schema(name: str, schema: dict[str, str], notes: dict[str, str]) -> None:
    say()
    say(f"{name} = {{")
    for key, spec in schema.items():
        say(f"    {key!r}: {spec},{f'  # {notes[key]}' if key in notes else ''}")
    say("}")


def _cells(feature: Feature, records: int) -> tuple[str, ...]:
    def span(pair: Any, show: Any = str) -> str:
        return " to ".join(dict.fromkeys(map(show, pair or ())))

    length, missing = span(feature.stats.lengths), feature.missing_fraction(records)

    def number(value: Any) -> str:
        return f"{value:.4g}" if value.dtype == "float32" and abs(value) < 1e4 else str(value)

    content, audio = feature.content, feature.headers.audio_facts()
    if feature.headers.wavs:
        rates, channels = ((values[0], values[-1]) for values in (audio["sample_rates"], audio["channels"]))
        content = f"{content}, {span(rates)} Hz, {span(channels)} channel{'s' * (channels[1] > 1)}"
    return (
        feature.kind + (f" ({content})" if content else ""),
        f"{span(feature.steps) or 0} steps of {length or 0}" if feature.stats.is_list else length,
        "<0.1%" if 0 < missing < 0.001 else f"{missing:.1%}".replace(".0%", "%"),
        ", ".join(
            filter(
                None, [span(feature.range, number), "NaN" * feature.has_nan, span(feature.sizes, byte_size)]
            )
        ),
        feature.sample,
    )
