"""`select` and `filter`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ... import _native
from ..._columns import Array, Batch, Masked
from ..._schema.specs import Schema
from ..plan import Batching, ReadPlan, ViewRows
from ..reader import read_batches, with_widening
from ..rows import AllRows, FilteredRows, SelectedRows, salts_of
from ..view_rows import Opening, can_copy, digest_of, open_view
from .base import OneSource, as_source, check_is_no_mix, keys_of, sizes_of


@dataclass(frozen=True, eq=False)
class SelectedView(OneSource):
    """Some rows of a packed or stepped view. The record ids of `kept` are row ids of that view."""

    kept: SelectedRows | FilteredRows

    @classmethod
    def of(cls, source: ReadPlan, kept: SelectedRows | FilteredRows) -> ReadPlan:
        digest = digest_of("select", source.rows.fingerprint(), kept.fingerprint())
        rows = cls(len(kept), source.projection().schema, digest, kept.file_sizes, source, kept)
        return replace(source, rows=rows)

    def open(self, wanted: Schema | None, opening: Opening) -> _native.View:
        return open_view(self.source, wanted, opening).select(self.kept.native)

    def can_copy(self, key: str) -> bool:
        return can_copy(self.source, key)


def select_of_view(plan: ReadPlan, row_ids: Array) -> ReadPlan:
    rows, is_random, epoch = plan.rows, plan.columns.is_random, plan.epoch
    assert isinstance(rows, ViewRows)
    if isinstance(rows, SelectedView):
        source, kept = rows.source, rows.kept.select(row_ids, plan.files, None, is_random)
    else:
        source = replace(plan, epoch=0)
        kept = SelectedRows(
            row_ids.astype(np.uint64), rows.file_sizes, salts_of(row_ids) if is_random else None
        )
    return replace(SelectedView.of(source, kept), epoch=epoch)


def filtered(plan: ReadPlan, predicate: Callable[[Batch], Any], columns: Iterable[str] | None) -> ReadPlan:
    """`Dataset.filter` documents the arguments."""
    check_is_no_mix(plan, "filter")
    if not callable(predicate):
        raise TypeError(f"predicate must be a function of a batch, not {type(predicate).__name__}")
    sizes, seen = sizes_of(plan), plan if columns is None else as_source(plan, keys_of("columns", columns))
    rows, source = (
        (plan.rows.kept, plan.rows.source) if isinstance(plan.rows, SelectedView) else (plan.rows, plan)
    )
    if isinstance(rows, SelectedRows):
        chosen = with_widening(seen, lambda each: _joined(_passing_rows(each, predicate)))
        # The rows keep their random crops.
        salts = None if rows.salts is None else rows.salts[chosen]
        kept: SelectedRows | FilteredRows = SelectedRows(rows.record_ids[chosen], sizes, salts)
    else:
        to_ids = rows.bitmap.at if isinstance(rows, FilteredRows) else np.asarray
        words = with_widening(seen, lambda each: _as_words(map(to_ids, _passing_rows(each, predicate))))
        kept = FilteredRows(words, sizes)
    if isinstance(plan.rows, AllRows | SelectedRows | FilteredRows):
        return replace(plan, rows=kept)
    return SelectedView.of(replace(source, epoch=0), kept)


def _passing_rows(plan: ReadPlan, predicate: Callable[[Batch], Any]) -> Iterable[Array]:
    """Rising uint64 row ids, a batch at a time."""
    with closing(read_batches(replace(plan, batching=Batching(None, with_row_ids=True)))) as batches:
        for batch in batches:
            result = predicate(batch.data)
            mask = np.asarray(result.filled(False) if isinstance(result, Masked) else result)
            if mask.dtype != np.bool_ or mask.shape != (batch.rows,):
                raise ValueError(
                    f"the predicate must give one bool for each of the batch's {batch.rows} rows, but it "
                    f"gave {mask.dtype} of the shape {mask.shape}. It is called with whole columns."
                )
            assert batch.row_ids is not None
            yield batch.row_ids[mask].astype(np.uint64)


def _joined(parts: Iterable[Array]) -> Array:
    return np.concatenate([np.empty(0, np.uint64), *parts])


def _as_words(parts: Iterable[Array]) -> Array:
    """The bitmap of rising ids, without ever holding a byte for each."""
    bits = bytearray()
    for ids in filter(len, parts):
        first, end = int(ids[0]) // 8, int(ids[-1]) // 8 + 1
        bits.extend(bytes(end - len(bits)))
        flags = np.zeros(8 * (end - first), np.bool_)
        flags[ids - np.uint64(8 * first)] = True
        packed = np.packbits(flags, bitorder="little")
        packed[0] |= bits[first]
        bits[first:] = packed.tobytes()
    bits.extend(bytes(-len(bits) % 8))
    return np.frombuffer(bits, np.uint64).copy()
