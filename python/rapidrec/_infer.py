"""A schema from what records were seen to hold."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from . import _native
from ._errors import CorruptRecordError, SchemaError, suggestion
from ._passes import WHOLE_FILE
from ._specs import Fixed, Nullable, Schema, Spec, Steps, VarLen

DEFAULT_SAMPLE_BYTES = 256 << 20
# With more files than can have this much each, some are passed over.
_LEAST_FILE_SAMPLE = 64 << 10


class FeatureStats(NamedTuple):
    """What was seen under one key. For a feature list, all but `records` describe its steps."""

    key: str
    is_list: bool
    records: int
    kindless: int
    kind: str | None
    lengths: tuple[int, int] | None
    is_text: bool
    conflict: Exception | None


class Survey:
    """What some records hold."""

    def __init__(self, records: int, features: Sequence[tuple[Any, ...]]) -> None:
        self.records = records
        self.features = sorted((FeatureStats(*stats) for stats in features), key=lambda stats: stats[:2])
        self.keys = [stats.key for stats in self.features]

    @classmethod
    def of_files(
        cls, files: _native.Files, sample_bytes: int | None, threads: int, *, stop_at_damage: bool = False
    ) -> "Survey":
        """With `stop_at_damage`, the sound records before any damage are enough."""
        seen, failure = _native.survey_files(files, _sample_ends(files.sizes, sample_bytes), threads)
        if failure and not (stop_at_damage and isinstance(failure, CorruptRecordError) and seen[0]):
            raise failure
        return cls(*seen)

    def schema(
        self, wanted: Collection[str] | None = None, given: Collection[str] = (), text: bool = False
    ) -> Schema:
        """The specs of the `wanted` keys, or of all, but for those whose spec is `given`.

        With `text`, strings that are text get the dtype "str".
        """
        if garbled := [key for key in self.keys if key.startswith("\n") or min(key, default=" ") < "\t"]:
            raise SchemaError(
                f"the payloads do not look like Examples: one would have the key {garbled[0][:40]!r}. "
                "Use .records() to get them undecoded, or pass a schema."
            )
        schema: Schema = {}
        for stats in self.features:
            if stats.key in given or (wanted is not None and stats.key not in wanted):
                continue
            if stats.key in schema:
                raise SchemaError(
                    f"feature {stats.key!r} is both a plain feature and a feature list. "
                    "Choose one with `overrides`, or leave it out with `columns`.",
                    feature=stats.key,
                )
            schema[stats.key] = self.spec(stats, text)
        return schema

    def spec(self, stats: FeatureStats, text: bool = False) -> Spec:
        if stats.conflict:
            raise stats.conflict
        dtype, (fewest, most) = stats.kind or "bytes", stats.lengths or (1, 1)
        dtype = "str" if dtype == "bytes" and text and stats.is_text else dtype
        spec: Spec = Fixed(dtype, () if most == 1 else most) if fewest == most > 0 else VarLen(dtype)
        sometimes_absent = stats.records < self.records
        if stats.is_list:
            spec = Steps(Nullable(spec) if stats.kindless else spec)
            return Nullable(spec) if sometimes_absent else spec
        return Nullable(spec) if sometimes_absent or stats.kindless else spec


def unknown_key(key: str, known: list[str], holder: str) -> SchemaError:
    shown = ", ".join(map(repr, known[:20])) + (f" and {len(known) - 20} more" if len(known) > 20 else "")
    message = (
        f"feature {key!r} is not in {holder}, whose keys are: {shown or 'none'}.{suggestion(key, known)}"
    )
    return SchemaError(message, feature=key)


def _sample_ends(sizes: list[int], sample_bytes: int | None) -> list[int]:
    """How far to read each file: in proportion to its size, over evenly spaced files."""
    if sample_bytes is None:
        return [WHOLE_FILE] * len(sizes)
    filled = [place for place, size in enumerate(sizes) if size]
    most_files = max(sample_bytes // _LEAST_FILE_SAMPLE, 16)
    stride = 1 if sum(sizes) <= sample_bytes else -(-len(filled) // most_files)
    chosen = set(filled[::stride])
    total = sum(sizes[place] for place in chosen)
    return [
        max(sample_bytes * size // total, 1) if place in chosen else 0 for place, size in enumerate(sizes)
    ]
