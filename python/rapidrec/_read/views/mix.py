"""`mix`."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from ... import _native
from ..._schema.fields import flatten
from ..._schema.projection import Projection
from ..._schema.specs import Composite, Fixed, Schema, Spec, stored_specs
from ..._storage.snapshots import ReadOptions
from ..._util.arguments import whole_number
from ..._util.errors import SchemaError
from ..files import FileSet
from ..plan import MixRows, ReadPlan
from ..rows import file_sizes_of
from ..view_rows import Opening, can_copy, digest_of, open_view, wanted_of_source
from .base import as_source

# Weights become whole numbers that add up to about this.
_TOTAL_WEIGHT = 1 << 48


@dataclass(frozen=True, eq=False)
class MixedRows(MixRows):
    source_key: str | None = None

    def open(self, wanted: Schema | None, opening: Opening) -> _native.View:
        own, views = stored_specs(self.schema), []
        for source in self.mixed:
            asked = None if wanted is None else wanted_of_source(source, own, wanted, [self.source_key])
            views.append(open_view(source, asked, opening._replace(snapshot=source.files.snapshot())))
        keys = list(wanted or ())
        column = keys.index(self.source_key) if self.source_key in keys else None
        return _native.View.mix(views, self.weights, self.length, column)

    def can_copy(self, key: str) -> bool:
        specs = {stored_specs(source.projection().schema).get(key) for source in self.mixed}
        return (
            len(specs) == 1 and key != self.source_key and all(can_copy(source, key) for source in self.mixed)
        )


def mixed(
    named: Mapping[Any, ReadPlan], weights: Any, length: int | None, source_key: str | None
) -> ReadPlan:
    """`mix` documents the arguments. The keys of `named` are the sources' names or numbers."""
    sources = {name: as_source(plan) for name, plan in named.items()}
    schema, table_schema = _common_columns(sources)
    if source_key is not None:
        if not isinstance(source_key, str) or source_key in schema:
            raise ValueError(f"source_key must be a key that no column has, not {source_key!r}")
        schema, table_schema = (each | {source_key: Fixed("int64")} for each in (schema, table_schema))
    given = None if weights is None else _checked_weights(weights, list(sources))
    length = None if length is None else whole_number("length", length)
    counts = [source.count_rows() for source in sources.values()]
    shares = list(map(Fraction, counts)) if given is None else given
    for name, count, share in zip(sources, counts, shares, strict=True):
        if share and not count:
            raise ValueError(f"source {name!r} has no rows, so its weight must be 0")
    if not any(shares):
        raise ValueError("all the sources are empty, so there is nothing to mix")
    total, plans = sum(shares), list(sources.values())
    scaled = [max(round(share * _TOTAL_WEIGHT / total), 1) if share else 0 for share in shares]

    paths, objects = (
        [each for plan in plans for each in getattr(plan.files, name)] for name in ("paths", "objects")
    )
    files, length = FileSet(paths, objects, ReadOptions()), length or sum(counts)
    inner = [
        (plan.rows.fingerprint(), getattr(plan.rows, "weights", None), len(plan.files.paths))
        for plan in plans
    ]
    digest = digest_of("mix", length, counts, *(part for each in inner for part in each))
    rows = MixedRows(
        length, schema, digest, file_sizes_of(files.snapshot()), plans, scaled, source_key=source_key
    )
    is_random = any(plan.columns.is_random for plan in plans)
    return ReadPlan(
        files, Projection(schema, table_schema, has_random_sources=is_random), rows, budget=plans[0].budget
    )


def _checked_weights(weights: Any, names: Sequence[Any]) -> list[Fraction]:
    if isinstance(weights, Mapping):
        if weights.keys() != set(names):
            raise ValueError(f"the weights are for {list(weights)}, but the sources are {names}")
        weights = [weights[name] for name in names]
    if isinstance(weights, str) or not hasattr(weights, "__len__") or len(weights) != len(names):
        raise ValueError(
            f"weights must have one number for each of the {len(names)} sources, not {weights!r}"
        )
    for name, weight in zip(names, weights, strict=True):
        if not (isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf):
            raise ValueError(
                f"the weight of source {name!r} must be a finite number of at least 0, not {weight!r}"
            )
    if not any(weights):
        raise ValueError("the weights are all 0, so there is nothing to mix")
    # Through their decimals, 0.7 and 0.3 give the same schedule as 7 and 3.
    return [Fraction(repr(float(weight))) for weight in weights]


def _common_columns(sources: Mapping[Any, ReadPlan]) -> tuple[Schema, Schema]:
    (first_name, first), *others = ((name, plan.projection()) for name, plan in sources.items())
    table_schema = dict(first.table_schema)
    for name, other in others:
        for key in [*first.schema, *other.schema]:
            ours, theirs = first.schema.get(key), other.schema.get(key)
            if ours is None or theirs is None or _form(key, ours) != _form(key, theirs):
                raise SchemaError(
                    f"the sources of a mix need the same columns, but {key!r} is {ours or 'missing'} in "
                    f"source {first_name!r} and {theirs or 'missing'} in source {name!r}. Give them the same "
                    "schema, or choose their columns.",
                    feature=key,
                )
            if _form(key, table_schema[key]) != _form(key, other.table_schema[key]):
                table_schema[key] = ours
    return first.schema, table_schema


def _form(key: str, spec: Spec) -> object:
    """The type, dtype and shape of the column that `spec` gives."""
    if isinstance(spec, Composite):
        return spec
    field = flatten(key, spec)
    element, shape = (
        (field.media._element, field.media._pattern) if field.media else (field.dtype, field.shape)
    )
    is_ragged_array = field.media is not None and field.media._is_ragged
    layers = (field.arity == "items", field.absence == "null", field.step_depth, field.steps == "null")
    return element, shape, is_ragged_array, layers, field.padding
