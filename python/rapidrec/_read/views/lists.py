"""Columns that have a list in each row, and the pass that finds the lists' lengths."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from ... import _native
from ..._columns import Array
from ..._columns.decoder import decoder
from ..._schema.media import Raw, Tensor
from ..._schema.projection import Projection
from ..._schema.specs import Fixed, Media, Nullable, Schema, Spec, Steps, VarLen
from ..._util.errors import SchemaError, warn
from ..plan import Batching, ReadPlan, ViewRows
from ..reader import read_through
from ..view_rows import digest_of

# The features that are decoded whole, and those whose strings are located. Each says if it is a feature list.
EpisodeNames: TypeAlias = tuple[list[tuple[str, bool]], list[tuple[str, bool]]]
_COUNTS: Schema = {key: Fixed("uint32") for key in ("lengths", "digests", "strings")}


class ListForm(NamedTuple):
    """How a column holds a list in each row."""

    item: Spec
    fixed_len: int | None = None
    """The length of every list, if the column is dense."""
    is_array: bool = False
    """Whether the list is the first dimension of one stored array."""


class ListColumn(NamedTuple):
    column: int
    key: str
    fixed_len: int | None


class FirstPass(NamedTuple):
    """What a view must know of each row of its source."""

    key: str
    """Identifies it in a saved index."""
    arrays: list[Array]
    """The lengths and, for episodes, the core's digests and string locations. All are uint32."""


def list_form(key: str, spec: Spec, purpose: str) -> ListForm:
    if isinstance(spec, Nullable):
        return list_form(key, spec.spec, purpose)
    if isinstance(spec, Steps):
        return ListForm(spec.spec)
    if isinstance(spec, VarLen):
        if isinstance(spec.dtype, Media):
            return ListForm(spec.dtype)
        if spec.pad_to is not None:
            warn(f"{purpose} takes the padding of {key!r} for data. Leave pad_to out of its spec.")
        return ListForm(Fixed(spec.dtype, spec.shape), spec.pad_to)
    if isinstance(spec, Fixed):
        return ListForm(Fixed(spec.dtype, spec.shape[1:]), (*spec.shape, 1)[0])
    pattern = spec._pattern if isinstance(spec, Raw | Tensor) else None
    if isinstance(spec, Media) and pattern is not None and None not in pattern[1:]:
        return ListForm(dense_spec(spec._element, pattern[1:]), (*pattern, 1)[0], is_array=True)
    raise SchemaError(
        f"{purpose} needs a list in each record, but {key!r} is {spec}. Describe it with VarLen or Steps, "
        "or with a shape in which only the first size is unknown.",
        feature=key,
    )


def dense_spec(element: str, shape: Sequence[int | None]) -> Spec:
    return Raw(element, shape) if element.startswith(("bfloat", "complex")) else Fixed(element, shape)  # type: ignore[arg-type]


def with_any_lengths(projection: Projection, keys: Collection[str]) -> Projection:
    """A sample may have shown only one length of a list, or none that was absent."""

    def loosened(schema: Schema) -> Schema:
        inner = {
            key: getattr(spec, "spec", spec) if isinstance(spec, Nullable) else spec
            for key, spec in schema.items()
        }
        return {
            key: VarLen(each.dtype)
            if key in loose and isinstance(each := inner[key], Fixed | VarLen)
            else spec
            for key, spec in schema.items()
        }

    loose = projection.inferred & set(keys)
    schema, table_schema = loosened(projection.schema), loosened(projection.table_schema)
    return projection._replace(schema=schema, table_schema=table_schema, inferred=projection.inferred - loose)


def first_pass(
    source: ReadPlan,
    stored: Schema,
    lists: list[ListColumn],
    advice: str,
    episodes: tuple[_native.Decoder, EpisodeNames] | None = None,
) -> FirstPass:
    """Reads the columns `stored` of every row of `source`, unless its index has the result.

    `lists` must have equal lengths in each row, and `advice` says what to do if they do not.
    """
    facts = (
        source.rows.fingerprint(),
        list(stored.items()),
        list(map(tuple, lists)),
        episodes and episodes[1],
    )
    key, given = digest_of(*facts), source.files.given_index
    if given and (saved := given.load_arrays(key)):
        if not _fits(saved, source.count_rows(), episodes and episodes[1]):
            raise given.damage()
        return FirstPass(key, saved)
    if isinstance(source.rows, ViewRows):
        reader = None
    else:
        reader = episodes[0] if episodes else decoder(stored, source.projection().inferred)
    names = dict(list(_COUNTS.items())[: 3 if episodes else 1])
    plan = replace(source, columns=Projection(stored, stored), batching=Batching(None, with_row_ids=True))
    found = {name: bytearray() for name in names}

    def add_lengths(stage: _native.Stage) -> _native.Stage:
        return stage.lengths(lists, advice, episodes and episodes[1])

    with closing(read_through(plan, reader, add_lengths, decoder(names))) as batches:
        for batch in filter(lambda batch: batch.rows, batches):
            assert batch.row_ids is not None
            places = batch.row_ids - len(found["lengths"]) // 4
            for name, values in batch.data.items():
                found[name] += (values if name == "strings" else _at_places(values, places)).data
    return FirstPass(key, [np.frombuffer(each, np.uint32).copy() for each in found.values()])


def _fits(arrays: list[Array], rows: int, names: EpisodeNames | None) -> bool:
    """Whether saved arrays have the sizes that the core relies on. Skipped rows at the end have no length."""
    lengths, *others = arrays
    sizes = [len(lengths), 3 * len(names[1]) * int(lengths.sum(dtype=np.uint64))] if names else []
    return len(lengths) <= rows and list(map(len, others)) == sizes


def _at_places(values: Array, places: Array) -> Array:
    """A row that was skipped has no items."""
    spread = np.zeros(places[-1] + 1, values.dtype)
    spread[places] = values
    return spread
