"""Decodes batches for `inspect`, and passes the values of each feature to its `Feature`."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._columns import Masked, Ragged
from .._columns.decoder import decoder
from .._schema.fields import flatten
from .._schema.inference import FeatureStats, SchemaStats, column_names
from .._schema.keys import FieldPath
from .._schema.specs import Fixed, Media, Schema, Spec, with_key
from .._util.errors import SchemaError
from .distribution import Distribution
from .feature import Feature


class _Decoded(NamedTuple):
    """What a thread has found in one batch."""

    records: int
    """0 if the payloads are not Examples."""
    features: list[FeatureStats]
    columns: list[tuple[FeatureStats, str, Any]]
    """Each has the values of one feature and one kind."""


class Summary:
    def __init__(
        self, keys: Collection[str] | None, types: Mapping[str, str], has_distributions: bool
    ) -> None:
        self.records = 0
        self.non_examples = 0
        self.features: dict[tuple[str, bool], Feature] = {}
        self.names: set[str] = set()
        """Every column that was seen, wanted or not."""
        self._keys, self._types, self._has_distributions = keys, types, has_distributions

    def decode(self, payloads: _native.Strings) -> _Decoded:
        """It may run on any thread."""
        try:
            found = SchemaStats(_native.stats_of_payloads(payloads))
            found.schema(wanted=())
        except SchemaError:
            return _Decoded(0, [], [])
        self.names.update(found.names)
        wanted = [
            each
            for name, each in zip(found.names, found.features, strict=True)
            if self._keys is None or name in self._keys
        ]
        plain = [each for each in wanted if each.kind and not each.conflict]
        schema = {
            str(place): with_key(each.spec(found.records), each.key) for place, each in enumerate(plain)
        }
        columns = decoder(schema).parse(payloads).values() if schema else ()
        parts = [(each, str(each.kind), column) for each, column in zip(plain, columns, strict=True)]
        for each in (each for each in wanted if each.conflict):
            parts += _parts_by_kind(each, payloads)
        return _Decoded(found.records, wanted, parts)

    def add(self, decoded: _Decoded, rows: int, file: int | None) -> None:
        self.records += decoded.records
        self.non_examples += rows - decoded.records
        for stats in decoded.features:
            self._feature(stats).merge(stats)
        for stats, kind, column in decoded.columns:
            feature = self._feature(stats)
            count = int(column.present.sum()) if isinstance(column, Masked) else len(column)
            for each in kind.split(" and "):
                feature.kinds[each] += count
                feature.first_files.setdefault(each, file)
            feature.observe(feature.as_given(column) if feature.given else column)

    def _feature(self, stats: FeatureStats) -> Feature:
        if (name := (stats.key, stats.is_list)) not in self.features:
            self.features[name] = Feature(
                stats._replace(records=0, kindless=0, conflict=None),
                given=self._types.get(stats.key),
                distribution=Distribution() if self._has_distributions else None,
            )
        return self.features[name]

    def schema(self) -> dict[str, Spec]:
        specs = {
            name: (feature.spec(self.records), feature.stats.key)
            for name, feature in self.by_column().items()
        }
        return {name: spec if name == key else with_key(spec, key) for name, (spec, key) in specs.items()}

    def by_column(self) -> dict[str, Feature]:
        ordered = sorted(self.features)
        return dict(zip(column_names(ordered), map(self.features.__getitem__, ordered), strict=True))


def _parts_by_kind(stats: FeatureStats, payloads: _native.Strings) -> Iterator[tuple[FeatureStats, str, Any]]:
    """Decodes the records of each kind apart. Steps of both strings and numbers are counted, but not read."""
    bits = _native.kinds_of(payloads, stats.key, stats.is_list)
    for mask in np.unique(bits[bits > 0]).tolist():
        kinds = [kind for bit, kind in enumerate(("bytes", "float32", "int64")) if mask >> bit & 1]
        rows = payloads.take(np.flatnonzero(bits == mask))
        spec = stats._replace(kind="float64" if len(kinds) > 1 else kinds[0], conflict=None).spec(
            stats.records
        )
        is_readable = len(kinds) == 1 or "bytes" not in kinds
        column = (
            decoder({stats.key: spec}).parse(rows)[stats.key]
            if is_readable
            else Ragged([], [0] * (len(rows) + 1))
        )
        yield stats, " and ".join(kinds), column


class MessageSummary(Summary):
    """The same for the fields of a message."""

    def __init__(self, schema: Schema, has_distributions: bool) -> None:
        super().__init__(None, {}, has_distributions)
        self._fields = {
            key: flatten(key, spec) for key, spec in schema.items() if isinstance(spec.key, FieldPath)
        }
        self._decoder = decoder({key: schema[key] for key in self._fields}, text_as_bytes=True)

    def decode(self, payloads: _native.Strings) -> _Decoded:
        parts = []
        for key, column in self._decoder.parse(payloads).items():
            dtype, is_list = self._fields[key].dtype, isinstance(column, Ragged)
            lengths = (int(column.lengths.min()), int(column.lengths.max())) if is_list else (1, 1)
            present = int(column.present.sum()) if isinstance(column, Masked) else len(column)
            parts.append(
                (FeatureStats(key, False, present, 0, dtype, lengths, dtype == "str", None), dtype, column)
            )
        return _Decoded(len(payloads), [stats for stats, *_ in parts], parts)

    def by_column(self) -> dict[str, Feature]:
        return {key: feature for (key, _), feature in self.features.items()}

    def schema(self) -> dict[str, Spec]:
        """Overrides for the bytes fields that hold arrays."""
        specs = {key: feature.decoding_spec(Fixed("bytes")) for key, feature in self.by_column().items()}
        return {key: spec for key, spec in specs.items() if isinstance(spec, Media)}
