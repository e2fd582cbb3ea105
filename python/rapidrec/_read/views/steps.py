"""`steps`."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ... import _native
from ..._columns import Array
from ..._columns.decoder import decoder
from ..._schema.derived import keys_with_derived
from ..._schema.fields import are_features, flatten
from ..._schema.inference import unknown_key
from ..._schema.media import Raw
from ..._schema.specs import (
    STRING_DTYPES,
    Fixed,
    Nullable,
    Schema,
    Spec,
    Steps,
    media_in,
    steps_of,
    stored_specs,
)
from ..._util.errors import warn
from ..plan import ReadPlan, ViewRows
from ..view_rows import Opening, cannot_leave_undecoded, digest_of, is_undecoded, open_records, open_view
from .base import OneSource, as_source, check_is_no_mix, keys_of, sizes_of, view_plan
from .lists import EpisodeNames, ListColumn, ListForm, first_pass, list_form, with_any_lengths

_MAX_OFFSET = 2**31
_MAX_WINDOW = 1 << 20
_ADVICE = (
    "Each step column needs one item for each step. Give the shape of one step, as in VarLen('float32', 7), "
    "or name the step columns with keys=."
)


class Output(NamedTuple):
    """One stored column of the view. The bindings read it."""

    kind: str
    column: int
    """Its source's place among the episodes' columns."""
    offsets: list[int]
    key: str
    codec: _native.Codec | None = None


class Excerpts(NamedTuple):
    """What lets the core read only parts of an episode's record."""

    names: EpisodeNames
    decoder: _native.Decoder
    digests: Array
    strings: Array


class _Episodes(NamedTuple):
    """How episodes are read."""

    source: ReadPlan
    stored: Schema
    """Their columns. Those whose strings are located come last."""
    forms: dict[str, ListForm]
    """The step columns."""
    located: list[str]

    @classmethod
    def of(cls, source: ReadPlan, forms: dict[str, ListForm]) -> _Episodes:
        specs = stored_specs(source.projection().schema)
        located = [
            key for key, form in forms.items() if not form.is_array and _has_one_string(key, specs[key])
        ]
        located = located if _are_examples(source) else []
        stored = {key: spec for key, spec in specs.items() if key not in located}
        return cls(source, stored | {key: specs[key] for key in located}, forms, located)

    @property
    def are_records(self) -> bool:
        """Whether the episodes are stored Examples, of which parts can be read alone."""
        return _are_examples(self.source)

    @property
    def lists(self) -> list[ListColumn]:
        return [
            ListColumn(list(self.stored).index(key), key, form.fixed_len) for key, form in self.forms.items()
        ]

    @property
    def names(self) -> EpisodeNames:
        named = [(field.key, bool(field.steps)) for field in map(flatten, self.stored, self.stored.values())]
        return named[: len(named) - len(self.located)], named[len(named) - len(self.located) :]

    def is_decoded_late(self, key: str) -> bool:
        """Whether the column holds arrays that are decoded only after their steps have been picked."""
        is_array = key in self.forms and self.forms[key].is_array
        return self.are_records and not is_array and media_in(self.stored[key]) is not None

    def decoder(self, without: Iterable[str] = ()) -> _native.Decoder:
        specs = {key: spec for key, spec in self.stored.items() if key not in without}
        return decoder(
            specs, self.source.projection().inferred, left_encoded=set(filter(self.is_decoded_late, specs))
        )


def _are_examples(source: ReadPlan) -> bool:
    return not isinstance(source.rows, ViewRows) and are_features(source.projection().schema)


def _has_one_string(key: str, spec: Spec) -> bool:
    """Whether each step is one string that must be there."""
    field = flatten(key, spec)
    if field.dtype not in STRING_DTYPES or field.shape or "null" in (field.steps, field.absence):
        return False
    return (field.arity, field.absence) == ("exactly", "fail") if field.steps else field.arity == "items"


@dataclass(frozen=True, eq=False)
class StepRows(OneSource):
    episodes: _Episodes
    outputs: dict[str, Output]
    pass_key: str
    step_starts: Array
    row_starts: Array
    first_step: int
    checksums: list[Array]
    """The digests and string locations of the first pass, if the episodes are records."""

    def open(self, wanted: Schema | None, opening: Opening) -> _native.View:
        assert wanted is not None
        episodes, own, outputs = self.episodes, stored_specs(self.schema), []
        for key, spec in wanted.items():
            output = self.outputs[key]
            if is_undecoded(own[key], spec):
                if not self.can_copy(key):
                    raise cannot_leave_undecoded(key)
            elif output.kind != "valid" and episodes.is_decoded_late(key):
                output = output._replace(codec=flatten(key, episodes.stored[key]).codec)
            outputs.append(output)
        if episodes.are_records:
            self.source.rows.check_files(opening.snapshot)
            source = open_records(self.source, episodes.decoder(), opening, is_partial=True)
            excerpts = Excerpts(episodes.names, episodes.decoder(without=episodes.located), *self.checksums)
        else:
            source, excerpts = open_view(self.source, episodes.stored, opening), None
        return source.steps(
            (self.step_starts, self.row_starts, self.first_step), episodes.lists, outputs, excerpts
        )

    def can_copy(self, key: str) -> bool:
        if self.outputs[key].kind in ("valid", "dense window") or not self.episodes.is_decoded_late(key):
            return False
        return getattr(media_in(self.episodes.stored[key]), "default", None) is None

    def first_passes(self) -> dict[str, list[Array]]:
        steps = np.diff(self.step_starts).astype(np.uint32)
        return super().first_passes() | {self.pass_key: [steps, *self.checksums]}


def stepped(
    plan: ReadPlan, windows: Mapping[str, Iterable[int]] | None, keys: Iterable[str] | None, edge: str
) -> ReadPlan:
    """`Dataset.steps` documents the arguments."""
    check_is_no_mix(plan, "steps")
    if edge not in ("repeat", "drop"):
        raise ValueError(f"edge must be 'repeat' or 'drop', not {edge!r}")
    source, sizes = as_source(plan), sizes_of(plan)
    step_keys = keys_with_derived(_step_keys(source.projection().schema, keys), source.projection().schema)
    offsets = _offsets_of(windows, step_keys, source.projection().schema)
    source = replace(source, columns=(projection := with_any_lengths(source.projection(), step_keys)))
    episodes = _Episodes.of(
        source, {key: list_form(key, projection.schema[key], "steps") for key in step_keys}
    )
    schema, table_schema = (
        _schema_of(each, step_keys, offsets) for each in (projection.schema, projection.table_schema)
    )

    reading = (episodes.decoder(), episodes.names) if episodes.are_records else None
    found = first_pass(source, episodes.stored, episodes.lists, _ADVICE, reading)
    steps, *checksums = found.arrays
    if len(steps) and not steps.any():
        warn(f"no record has any step of {step_keys[0]!r}, so the dataset of steps is empty. Check the keys.")
    needed = [0, *(offset for each in offsets.values() for offset in each if edge == "drop")]
    before, after = -min(needed), max(needed)
    step_starts = _starts(steps)
    row_starts = (
        _starts(np.maximum(steps.astype(np.int64) - before - after, 0)) if before + after else step_starts
    )
    digest = digest_of("steps", source.rows.fingerprint(), before, after, steps.data)
    outputs = _outputs(episodes, offsets)
    layout = (step_starts, row_starts, before, checksums)
    rows = StepRows(int(row_starts[-1]), schema, digest, sizes, source, episodes, outputs, found.key, *layout)
    return view_plan(source, rows, table_schema, projection.is_random)


def _starts(counts: Array) -> Array:
    starts = np.zeros(len(counts) + 1, np.uint64)
    np.cumsum(counts, dtype=np.uint64, out=starts[1:])
    return starts


def _step_keys(schema: Schema, keys: Iterable[str] | None) -> list[str]:
    if keys is not None:
        for key in set(given := keys_of("keys", keys)) - schema.keys():
            raise unknown_key(key, list(schema), "the dataset")
        return [key for key in schema if key in given]
    inner = {key: spec.spec if isinstance(spec, Nullable) else spec for key, spec in schema.items()}
    if found := [key for key, spec in inner.items() if isinstance(spec, Steps) or key.startswith("steps/")]:
        return found
    raise ValueError(
        "no column is a Steps or has a key that starts with 'steps/'. Name the step columns with keys=."
    )


def _offsets_of(
    windows: Mapping[str, Iterable[int]] | None, step_keys: list[str], schema: Schema
) -> dict[str, list[int]]:
    if not isinstance(windows, Mapping | None):
        raise TypeError(
            f"windows must be a dict from keys to offsets, such as {{'action': range(16)}}, not {windows!r}"
        )
    offsets = {}
    for key, given in (windows or {}).items():
        if key not in step_keys:
            raise unknown_key(key, step_keys, "the set of step columns")
        if f"{key}_valid" in schema:
            raise ValueError(f"the window of {key!r} would add '{key}_valid', which is already a column")
        try:
            offsets[key] = [
                operator.index(each) for each, _ in zip(given, range(_MAX_WINDOW + 1), strict=False)
            ]
        except TypeError:
            raise TypeError(
                f"the window of {key!r} must be a list of integer offsets, not {given!r}"
            ) from None
        if not 0 < len(offsets[key]) <= _MAX_WINDOW or max(map(abs, offsets[key])) >= _MAX_OFFSET:
            raise ValueError(f"the window of {key!r} needs 1 to 2**20 offsets, each of a size below 2**31")
    derived = {name: offsets[key] for key in offsets for name in keys_with_derived([key], schema)}
    return derived | offsets


def _schema_of(source: Schema, step_keys: list[str], offsets: dict[str, list[int]]) -> Schema:
    schema = {}
    for key, spec in source.items():
        schema[key] = list_form(key, spec, "steps").item if key in step_keys else spec
        if key in offsets:
            count = len(offsets[key])
            schema[key] = _dense_window(key, schema[key], count) or steps_of(schema[key])
            schema[f"{key}_valid"] = Fixed("bool", count)
    return schema


def _dense_window(key: str, step: Spec, count: int) -> Spec | None:
    """The spec of `count` steps as one array, or None if steps may differ in shape."""
    field = flatten(key, step)
    is_nested = field.steps or field.arity == "items" or field.absence == "null"
    if is_nested or (field.media and field.media._shape is None):
        return None
    if field.media is None:
        return Fixed(field.dtype, (count, *field.shape))
    element, shape = field.media._element, (count, *(field.media._shape or ()))
    return Fixed(element, shape) if element in STRING_DTYPES else Raw(element, shape)


def _outputs(episodes: _Episodes, offsets: dict[str, list[int]]) -> dict[str, Output]:
    outputs = {}
    for column, key in enumerate(episodes.stored):
        outputs[key] = Output("step" if key in episodes.forms else "repeated", column, [], key)
        if key in offsets:
            is_dense = _dense_window(key, episodes.forms[key].item, len(offsets[key]))
            outputs[key] = Output("dense window" if is_dense else "window", column, offsets[key], key)
            outputs[f"{key}_valid"] = Output("valid", column, offsets[key], key)
    return outputs
