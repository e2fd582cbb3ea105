"""`inspect`."""

import re
from argparse import Namespace
from collections import Counter
from typing import Any

from .._read.dataset import plan_of
from .._read.reader import read_payloads
from .._schema.inference import DEFAULT_SAMPLE_BYTES
from .._schema.specs import Spec, with_key
from .._util.progress import progress_bar
from .check import say_skipped
from .content import brief
from .output import byte_size, counted, say, say_json, say_table, short_path, shows_progress
from .sources import skipping_dataset
from .summary import Feature, MessageSummary, Summary

_MAX_SKIPPED_SHOWN = 10


def inspect(options: Namespace) -> bool:
    dataset = skipping_dataset(options)
    summary, files = (
        MessageSummary(dataset.schema) if options.message else Summary(),
        plan_of(dataset).files.snapshot(),
    )
    # The start of a pipe is gone after the pass.
    compression = " and ".join(sorted(set(files.compressions())))
    examined: Counter[int | None] = Counter()
    records, total, extremes, first = 0, 0, list[int](), b""
    with progress_bar(shows_progress(), None) as advance:
        for batch in read_payloads(plan_of(dataset)):
            payloads, cursor = batch.data, batch.position.cursor
            file = cursor.file if cursor else None
            sizes, first = payloads.lengths(), first if records else payloads.get(0)
            records, total = records + len(sizes), total + int(sizes.sum())
            extremes = [min(int(sizes.min()), *extremes, 2**63), max(int(sizes.max()), *extremes, 0)]
            if options.all or examined[file] <= DEFAULT_SAMPLE_BYTES // len(dataset.files):
                examined[file] += int(sizes.sum()) + 16 * len(sizes)
                summary.add(payloads)
            advance(len(sizes))
    features = summary.by_column()
    specs = summary.schema() | plan_of(dataset).files.partition_specs()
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
        "damage": [each._asdict() for each in dataset.skipped],
    }
    if options.json:
        say_json(facts)
    else:
        _say_overview(facts, dataset.files[0], first if summary.non_examples else None)
        _say_features(features, summary.records)
        if schema or (features and not options.message):
            _say_schema("overrides" if options.message else "schema", schema)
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
    if facts["examined"] < facts["records"]:
        rows.append(
            (
                "Examined",
                f"{counted(facts['examined'], 'record')} from the start of each file; use --all for the rest",
            )
        )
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


def _say_schema(name: str, schema: dict[str, str]) -> None:
    say()
    say(f"{name} = {{")
    for key, spec in schema.items():
        say(f"    {key!r}: {spec},")
    say("}")


def _cells(feature: Feature, records: int) -> tuple[str, ...]:
    def span(pair: Any, show: Any = str) -> str:
        return " to ".join(dict.fromkeys(map(show, pair or ())))

    length, missing = span(feature.stats.lengths), feature.missing_fraction(records)
    number = "{:.4g}".format if feature.kind.startswith("float") else str
    content, audio = feature.content, feature.headers.audio_facts()
    if feature.headers.wavs:
        rates, channels = ((values[0], values[-1]) for values in (audio["sample_rates"], audio["channels"]))
        content = f"{content}, {span(rates)} Hz, {span(channels)} channel{'s' * (channels[1] > 1)}"
    return (
        feature.kind + (f" ({content})" if content else ""),
        f"{span(feature.steps) or 0} steps of {length or 0}" if feature.stats.is_list else length,
        "<0.1%" if 0 < missing < 0.001 else f"{missing:.1%}".replace(".0%", "%"),
        span(feature.range, byte_size if feature.kind in ("bytes", "str") else number)
        + (", NaN" if feature.has_nan else ""),
        feature.sample,
    )
