"""`pack`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ... import _native
from ..._columns import Array
from ..._schema.fields import flatten
from ..._schema.inference import unknown_key
from ..._schema.specs import STRING_DTYPES, Fixed, Schema, constant
from ..._util.arguments import whole_number
from ..._util.errors import SchemaError, warn
from ..plan import ReadPlan
from ..view_rows import Opening, digest_of, open_view
from .base import OneSource, as_source, check_is_no_mix, keys_of, sizes_of, view_plan
from .lists import FirstPass, ListColumn, first_pass, list_form, with_any_lengths

_ADVICE = "Keys that are packed together need equal lengths in each record."
_SUFFIXES = ("", "_segment_ids", "_positions")


@dataclass(frozen=True, eq=False)
class PackedRows(OneSource):
    found: FirstPass
    row_len: int
    split: bool
    columns: list[tuple[int | None, bytes, bytes]]
    """For each key: the length of every list if it is dense, a token of padding, and the eos or nothing."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "packing"}

    @cached_property
    def packing(self) -> _native.Packing:
        return _native.Packing(self.found.arrays[0], self.row_len, bool(self.columns[0][2]), self.split)

    def open(self, wanted: Schema | None, opening: Opening) -> _native.View:
        assert wanted is not None
        documents, places = (
            open_view(self.source, self.source.projection().schema, opening),
            list(self.schema),
        )
        return documents.pack(self.packing, self.columns, [places.index(key) for key in wanted])

    def first_passes(self) -> dict[str, list[Array]]:
        return super().first_passes() | {self.found.key: self.found.arrays}


def packed(
    plan: ReadPlan, keys: str | Iterable[str], length: int, split: bool, eos: Any, fill: Any
) -> ReadPlan:
    """`Dataset.pack` documents the arguments."""
    check_is_no_mix(plan, "pack")
    keys, length, sizes = keys_of("keys", keys), whole_number("length", length), sizes_of(plan)
    source = as_source(plan, keys)
    source = replace(source, columns=with_any_lengths(source.projection(), keys))
    stored, columns, lists = source.projection().schema, [], []
    for key in set(keys) - stored.keys():
        raise unknown_key(key, list(stored), "the dataset")
    schema: Schema = {}
    for number, (key, spec) in enumerate(stored.items()):
        form = list_form(key, spec, "pack")
        token = flatten(key, form.item)
        if not isinstance(form.item, Fixed) or token.dtype in STRING_DTYPES or not token.item_size:
            raise SchemaError(
                f"pack needs lists of numbers, but {key!r} is {spec}. Tokenize it first.", feature=key
            )
        specs = (Fixed(token.dtype, (length, *token.shape)), Fixed("int32", length), Fixed("int32", length))
        schema |= {key + suffix: each for suffix, each in zip(_SUFFIXES, specs, strict=True)}
        last = b"" if eos is None else _token("eos", eos, keys, key, form.item)
        columns.append((form.fixed_len, _token("fill", fill, keys, key, form.item), last))
        lists.append(ListColumn(number, key, form.fixed_len))
    if len(schema) < len(_SUFFIXES) * len(keys):
        raise ValueError(f"the keys {keys} would give two columns of one name. Pack them apart.")

    found = first_pass(source, stored, lists, _ADVICE)
    [lengths] = found.arrays
    _warn_of_lengths(lengths, keys[0], None if split else length - (eos is not None))
    digest = digest_of(
        "pack", source.rows.fingerprint(), keys, length, bool(split), eos is None, lengths.data
    )
    rows = PackedRows(0, schema, digest, sizes, source, found, length, bool(split), columns)
    # The number of rows follows from the layout, which is made once and then kept.
    object.__setattr__(rows, "length", rows.packing.rows)
    return view_plan(source, rows)


def _token(name: str, given: Any, keys: list[str], key: str, spec: Fixed) -> bytes:
    if isinstance(given, Mapping) and given.keys() != set(keys):
        raise ValueError(f"{name} must have a value for each of {keys}, not for {list(given)}")
    try:
        value = constant(name, given[key] if isinstance(given, Mapping) else given, spec.dtype, spec.shape)
    except ValueError as error:
        raise ValueError(f"{key!r}: {error}. To give each key its own {name}, pass a dict.") from None
    return np.broadcast_to(np.array(value, spec.dtype), spec.shape).tobytes()


def _warn_of_lengths(lengths: Array, key: str, longest_whole: int | None) -> None:
    if len(lengths) and not lengths.any():
        warn(f"no record has any value of {key!r}, so the packed dataset is empty. Check the key.")
    if longest_whole is not None and (count := np.count_nonzero(lengths > longest_whole)):
        warn(
            f"{count} of {len(lengths)} records are longer than a row, the longest with {lengths.max()} "
            f"values of {key!r}. Each continues in further rows."
        )
