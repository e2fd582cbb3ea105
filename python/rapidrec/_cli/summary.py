"""Statistics of each feature for `inspect`, collected batch by batch."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _native
from .._columns import BytesArray, Masked, Ragged
from .._columns.decoder import decoder
from .._columns.images import SUFFIXES
from .._columns.text import json_values
from .._schema.fields import flatten
from .._schema.inference import FeatureStats, SchemaStats, column_names
from .._schema.keys import FieldPath
from .._schema.media import Tensor
from .._schema.specs import Fixed, Media, Nullable, Schema, Spec, Steps, VarLen, with_key
from .._util.errors import SchemaError
from .content import brief, content_of, tensor_in
from .media import MediaHeaders

_STRINGS_EXAMINED = 200


def _merge_ranges(old: Any, new: Any) -> Any:
    return old or new if not (old and new) else (min(old[0], new[0]), max(old[1], new[1]))


@dataclass
class Feature:
    stats: FeatureStats
    kinds: set[str] = field(default_factory=set)
    steps: tuple[int, int] | None = None
    range: tuple[Any, Any] | None = None
    """The minimum and maximum value. For strings, the minimum and maximum size."""
    has_nan: bool = False
    contents: Counter[str] = field(default_factory=Counter)
    tensors: set[tuple[str, tuple[int, ...]] | None] = field(default_factory=set)
    headers: MediaHeaders = field(default_factory=MediaHeaders)
    sample: str = ""

    def merge(self, more: FeatureStats) -> None:
        old = self.stats
        self.stats = old._replace(
            records=old.records + more.records,
            kindless=old.kindless + more.kindless,
            kind=old.kind or more.kind,
            lengths=_merge_ranges(old.lengths, more.lengths),
            is_text=old.is_text and more.is_text,
        )

    def observe(self, column: Any) -> None:
        if isinstance(column, Masked):
            column = column.values[column.present]
        if self.stats.is_list and len(column):
            self.steps = _merge_ranges(self.steps, (int(column.lengths.min()), int(column.lengths.max())))
        rows = column[:50]
        self.sample = self.sample or next((brief(row, 3) for row in rows if np.isscalar(row) or len(row)), "")
        while isinstance(column, Ragged | Masked):
            column = column.values if isinstance(column, Ragged) else column.values[column.present]
        if isinstance(column, BytesArray):
            column = self._observe_strings(column._flat())
        elif column.dtype.kind == "f" and np.isnan(column).any():
            self.has_nan, column = True, column[~np.isnan(column)]
        if column.size:
            self.range = _merge_ranges(self.range, (column.min(), column.max()))

    def _observe_strings(self, strings: _native.Strings) -> Any:
        sizes = strings.lengths()
        self.headers.add(strings)
        for place in np.flatnonzero(sizes)[: max(_STRINGS_EXAMINED - self.contents.total(), 2)].tolist():
            self.contents[content := content_of(value := strings.get(place))] += 1
            self.tensors |= {tensor_in(value)} if content == "tensor" else set()
        return sizes

    @property
    def kind(self) -> str:
        return " and ".join(sorted(self.kinds)) or "none"

    @property
    def content(self) -> str | None:
        """What the strings hold. It says "text" only if all are text, since binary can be text by chance."""
        seen = {name for name in self.contents if name != "text" or self.stats.is_text}
        return " and ".join(sorted(seen)) or ("binary" if self.contents else None)

    def missing_fraction(self, records: int) -> float:
        return 1 - (self.stats.records - (0 if self.stats.is_list else self.stats.kindless)) / records

    def as_json(self, records: int) -> dict[str, Any]:
        extent = self.range and json_values(np.array(self.range))
        return {
            "kind": self.kind,
            "feature_list": self.stats.is_list,
            "lengths": self.stats.lengths,
            "steps": self.steps,
            "missing": self.missing_fraction(records),
            **(
                {"sizes": extent, "content": self.content}
                if self.kind in ("bytes", "str")
                else {"range": extent}
            ),
            **({"audio": self.headers.audio_facts()} if self.headers.wavs else {}),
            "sample": self.sample,
        }

    def decoding_spec(self, spec: Spec) -> Spec:
        """`spec`, changed to decode the strings if they hold images, audio or tensors."""
        if isinstance(spec, Nullable | Steps):
            return type(spec)(self.decoding_spec(spec.spec))
        dtypes, shapes = zip(*filter(None, self.tensors), strict=True) if self.tensors else ((), ())
        formats = set(self.content.split(" and ")) if self.content and self.range and self.range[0] else set()
        if formats and formats <= SUFFIXES.keys():
            item: Spec = self.headers.image_spec(self.stats.key, formats)
        elif formats == {"WAV"} and self.headers.has_only_wavs:
            item = self.headers.audio_spec()
        elif self.content == "tensor" and len(set(dtypes)) == 1:
            item = Tensor(
                dtypes[0],
                shapes[0] if len(set(shapes)) == 1 and self.range and len(set(self.range)) == 1 else None,
            )
        else:
            return spec
        return item if spec == Fixed("bytes") else VarLen(item)


class Summary:
    def __init__(self) -> None:
        self.records = 0
        self.non_examples = 0
        self.features: dict[tuple[str, bool], Feature] = {}

    def add(self, payloads: _native.Strings) -> None:
        try:
            batch_stats = SchemaStats(_native.stats_of_payloads(payloads))
            batch_stats.schema(wanted=())
        except SchemaError:
            self.non_examples += len(payloads)
            return
        # If records disagree on a feature's kind, halve the batch until two of its kinds have been seen.
        conflicts = [self._feature(stats) for stats in batch_stats.features if stats.conflict]
        if len(payloads) > 1 and any(len(feature.kinds) < 2 for feature in conflicts):
            for half in np.array_split(np.arange(len(payloads)), 2):
                self.add(payloads.take(half))
            return
        self.records += batch_stats.records
        for stats in batch_stats.features:
            feature = self._feature(stats)
            feature.merge(stats)
            feature.kinds |= {stats.kind} if stats.kind else set()
        for is_list in (False, True):
            plain = [
                stats
                for stats in batch_stats.features
                if stats.is_list == is_list and stats.kind and not stats.conflict
            ]
            schema = {
                stats.key: stats.spec(batch_stats.records)
                for stats in plain
                if len(self._feature(stats).kinds) == 1
            }
            for key, column in decoder(schema).parse(payloads).items() if schema else ():
                self.features[key, is_list].observe(column)

    def _feature(self, stats: FeatureStats) -> Feature:
        empty = stats._replace(records=0, kindless=0, conflict=None)
        return self.features.setdefault((stats.key, stats.is_list), Feature(empty))

    def schema(self) -> dict[str, Spec]:
        """A spec for each feature, except those that have several kinds."""
        specs = {
            name: (feature.decoding_spec(feature.stats.spec(self.records)), feature.stats.key)
            for name, feature in self.by_column().items()
            if len(feature.kinds) < 2
        }
        return {name: spec if name == key else with_key(spec, key) for name, (spec, key) in specs.items()}

    def by_column(self) -> dict[str, Feature]:
        ordered = sorted(self.features)
        return dict(zip(column_names(ordered), map(self.features.__getitem__, ordered), strict=True))


class MessageSummary(Summary):
    """The same for the fields of a message."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self._fields = {
            key: flatten(key, spec) for key, spec in schema.items() if isinstance(spec.key, FieldPath)
        }
        self._decoder = decoder({key: schema[key] for key in self._fields}, text_as_bytes=True)

    def add(self, payloads: _native.Strings) -> None:
        self.records += len(payloads)
        for key, column in self._decoder.parse(payloads).items():
            dtype, is_list = self._fields[key].dtype, isinstance(column, Ragged)
            lengths = (int(column.lengths.min()), int(column.lengths.max())) if is_list else (1, 1)
            present = int(column.present.sum()) if isinstance(column, Masked) else len(column)
            stats = FeatureStats(key, False, present, 0, dtype, lengths, dtype == "str", None)
            feature = self._feature(stats)
            feature.merge(stats)
            feature.kinds.add(dtype)
            feature.observe(column)

    def by_column(self) -> dict[str, Feature]:
        return {key: feature for (key, _), feature in self.features.items()}

    def schema(self) -> dict[str, Spec]:
        """Overrides for the bytes fields that hold arrays."""
        specs = {key: feature.decoding_spec(Fixed("bytes")) for key, feature in self.by_column().items()}
        return {key: spec for key, spec in specs.items() if isinstance(spec, Media)}
