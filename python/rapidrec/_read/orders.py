"""Picks the cheapest native order that gives a plan's rows.

Saved loader states depend on which order is picked, so a released choice must never change.
"""

from typing import NamedTuple

from .. import _native
from .plan import Ranges, ReadPlan, Shuffled
from .rows import SelectedRows


class Shuffle(NamedTuple):
    """How one epoch is shuffled."""

    seed: int
    epoch: int
    buffer: int | None


def native_order(plan: ReadPlan, snapshot: _native.Files) -> _native.Order:
    files, is_sharded = plan.files, plan.sharding.has_other_readers
    selected = plan.rows if isinstance(plan.rows, SelectedRows) else None

    def index() -> _native.RecordIndex:
        return files.index(snapshot, plan.budget.threads).native

    if isinstance(plan.order, Ranges):
        return _native.Order.sequential(snapshot, plan.order.ranges, is_sharded)
    if isinstance(plan.order, Shuffled):
        shuffle = Shuffle(plan.seed, plan.epoch, plan.order.buffer)
        if not files.are_streams(snapshot):
            return _native.Order.indexed(snapshot, index(), selected, shuffle)
        needs_index = plan.batching.with_row_ids or selected is not None
        return _native.Order.buffer_shuffle(snapshot, index() if needs_index else None, selected, shuffle)
    # An index lets a reader jump over the rows of other readers, and those that were already consumed.
    has_rows_to_skip = is_sharded or (plan.start.rows > 0 and plan.start.cursor is None)
    if selected is not None or (has_rows_to_skip and not files.are_streams(snapshot)):
        return _native.Order.indexed(snapshot, index(), selected, None)
    return _native.Order.sequential(snapshot, None, is_sharded)
