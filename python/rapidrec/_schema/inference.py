"""Infers a schema from statistics about the records."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from .. import _native
from .._util.errors import SchemaError, suggestion
from .specs import Fixed, Nullable, Schema, Spec, Steps, VarLen, with_key

DEFAULT_SAMPLE_BYTES = 256 << 20
_VALUE_BYTES = {"int64": 8, "float32": 4, "bytes": 16, None: 16}
# A read is refused if its missing values take this many times the memory of the present ones, and this much.
_MAX_FILL_RATIO = 256
_MAX_FILLED_BYTES = 128 << 20


class FeatureStats(NamedTuple):
    """Statistics for one key. For a feature list, every field except `records` describes its steps."""

    key: str
    is_list: bool
    records: int
    kindless: int
    kind: str | None
    lengths: tuple[int, int] | None
    is_text: bool
    conflict: Exception | None

    def spec(self, total_records: int, text: bool = False) -> Spec:
        """The narrowest spec that fits, given how many records were examined."""
        if self.conflict:
            raise self.conflict
        dtype, (min_length, max_length) = self.kind or "bytes", self.lengths or (1, 1)
        dtype = "str" if dtype == "bytes" and text and self.is_text else dtype
        is_fixed = min_length == max_length > 0
        spec: Spec = Fixed(dtype, () if max_length == 1 else max_length) if is_fixed else VarLen(dtype)
        sometimes_absent = self.records < total_records
        if self.is_list:
            spec = Steps(Nullable(spec) if self.kindless else spec)
            return Nullable(spec) if sometimes_absent else spec
        return Nullable(spec) if sometimes_absent or self.kindless else spec


class SchemaStats:
    """Statistics for every key in a set of records."""

    def __init__(self, collected: "_native._CollectedStats") -> None:
        self.records = collected["records"]
        features = (FeatureStats(**fields) for fields in collected["features"])
        self.features = sorted(features, key=lambda stats: (stats.key, stats.is_list))
        self.keys = [stats.key for stats in self.features]
        # The column of each feature.
        self.names = column_names((stats.key, stats.is_list) for stats in self.features)

    def schema(
        self, wanted: Collection[str] | None = None, given: Collection[str] = (), text: bool = False
    ) -> Schema:
        """Infers specs for the `wanted` columns, or for all. It leaves out the columns in `given`.

        With `text`, strings that are text get the dtype "str".
        """
        if garbled := [key for key in self.keys if key.startswith("\n") or min(key, default=" ") < "\t"]:
            raise SchemaError(
                f"the payloads do not look like Examples: one would have the key {garbled[0][:40]!r}. "
                "Use .records() to get them undecoded, or pass a schema."
            )
        schema: Schema = {}
        for name, stats in zip(self.names, self.features, strict=True):
            if name not in given and (wanted is None or name in wanted):
                spec = stats.spec(self.records, text)
                schema[name] = spec if name == stats.key else with_key(spec, stats.key)
        return schema

    def sparsity(self, inferred: Collection[str]) -> "Sparsity | None":
        """Describes the `inferred` columns, if nearly all their memory would stand for missing values."""
        filled, stored = dict[str, int](), 0
        for stats in self.features:
            if stats.key in inferred and not stats.is_list:
                min_length, max_length = stats.lengths or (1, 1)
                value_bytes = _VALUE_BYTES[stats.kind]
                stored += (stats.records - stats.kindless) * min_length * value_bytes
                if min_length == max_length:
                    missing = self.records - stats.records + stats.kindless
                    filled[stats.key] = missing * max_length * value_bytes
        if (total := sum(filled.values())) <= _MAX_FILL_RATIO * stored:
            return None
        return Sparsity(max(filled, key=filled.__getitem__), total // self.records, self.records)


class Sparsity(NamedTuple):
    """A missing value of a `Nullable(Fixed(...))` column takes as much memory as a present one."""

    key: str
    """The key that needs the most memory for its missing values."""
    filled_bytes_per_row: int
    sampled_records: int

    def check(self, batch_size: int | None) -> None:
        """Raises if a batch of this size, or the whole dataset, would need too much memory for them."""
        rows = self.sampled_records if batch_size is None else min(batch_size, self.sampled_records)
        if (filled := rows * self.filled_bytes_per_row) > _MAX_FILLED_BYTES:
            raise SchemaError(
                f"with the inferred schema, {rows} rows would need {filled >> 20} MiB for values that are "
                f"missing, as in {self.key!r}, and the limit is 128 MiB. Choose `columns`, read smaller "
                "batches, or describe the rare features as VarLen in `overrides`.",
                feature=self.key,
            )


def column_names(features: Iterable[tuple[str, bool]]) -> list[str]:
    """`features` are keys, each with whether it is a list. A list that shares its key gets `_list` added."""
    listed = list(features)
    taken, context = {key for key, _ in listed}, {key for key, is_list in listed if not is_list}
    names = []
    for key, is_list in listed:
        name = key
        while is_list and key in context and name in taken:
            name += "_list"
        taken.add(name)
        names.append(name)
    return names


def listing(keys: list[str]) -> str:
    return ", ".join(map(repr, keys[:20])) + (f" and {len(keys) - 20} more" if len(keys) > 20 else "")


def unknown_key(key: str, known: list[str], where: str) -> SchemaError:
    shown = listing(known) or "none"
    return SchemaError(
        f"feature {key!r} is not in {where}, whose keys are: {shown}.{suggestion(key, known)}", feature=key
    )
