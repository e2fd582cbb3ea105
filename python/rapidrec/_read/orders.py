"""Picks the cheapest native order that gives a plan's rows.

Saved loader states depend on which order is picked, so a released choice must never change.
"""

from typing import NamedTuple

from .. import _native
from .._columns import Array
from .indexing import Need
from .plan import Blocks, MixOrigin, MixRows, Ranges, ReadPlan, Sharding, Shuffled, ViewRows


class Shuffle(NamedTuple):
    """How one epoch is shuffled."""

    seed: int
    epoch: int
    buffer: int | None


class ViewOptions(NamedTuple):
    """The order of a plan that is read as a view. `rapidrec_core::read::ViewOptions` documents the fields."""

    epoch: int
    shuffle: Shuffle | None
    lanes: int | None
    batch_size: int | None
    sharding: Sharding
    bucket_lengths: list[Array] | None
    origin: MixOrigin | None
    positions: Array | None


def view_options(plan: ReadPlan) -> ViewOptions:
    order, batch_size = plan.order, plan.batching.batch_size
    buffer = order.buffer if isinstance(order, Shuffled) else None
    return ViewOptions(
        # Outside a loader, the epoch changes only random crops.
        plan.epoch if batch_size else 0,
        Shuffle(plan.seed, plan.epoch, buffer) if isinstance(order, Shuffled | Blocks) else None,
        order.lanes if isinstance(order, Blocks) else None,
        batch_size,
        plan.sharding,
        plan.buckets and plan.buckets.lengths,
        plan.mix_origin,
        plan.rows.positions if isinstance(plan.rows, MixRows) else None,
    )


def native_order(plan: ReadPlan, snapshot: _native.Files) -> _native.Order:
    """The order of a plan that is not read as a view."""
    files, order, threads = plan.files, plan.order, plan.budget.threads
    assert not isinstance(plan.rows, ViewRows)
    selected, is_sharded = plan.rows.native, plan.sharding.has_other_readers

    def index(need: Need = "records") -> _native.RecordIndex:
        return files.index(snapshot, threads, need).random_access

    if isinstance(order, Blocks):
        with_tables = snapshot.with_tables(files.index(snapshot, threads, "blocks").tables())
        shuffle, batch_size = Shuffle(plan.seed, plan.epoch, None), plan.batching.batch_size or 1
        return _native.Order.lanes(with_tables, selected, shuffle, order.lanes, batch_size, plan.sharding)
    if isinstance(order, Ranges):
        return _native.Order.sequential(
            files.with_known_tables(snapshot) or snapshot, order.ranges, is_sharded, order.seeks
        )
    if isinstance(order, Shuffled):
        shuffle = Shuffle(plan.seed, plan.epoch, order.buffer)
        if not files.are_streams(snapshot):
            return _native.Order.indexed(snapshot, index("frames"), selected, shuffle)
        row_index = index() if plan.batching.with_row_ids or selected is not None else None
        return _native.Order.buffer_shuffle(
            files.with_known_tables(snapshot) or snapshot, row_index, selected, shuffle
        )
    if selected is not None:
        return _native.Order.indexed(snapshot, index(), selected, None)
    # An index lets a reader jump over the rows of other readers, and those that were already consumed.
    known = files.with_known_tables(snapshot)
    if is_sharded or (plan.start.rows > 0 and plan.start.cursor is None):
        if known and not known.has_stream():
            # No block is needed again later in the pass, so the dataset's large cache would be wasted.
            blocks = _native.RecordIndex.of_blocks(known, False, plan.budget.memory_bytes // 8)
            return _native.Order.indexed(snapshot, blocks, None, None)
        if not files.are_streams(snapshot):
            return _native.Order.indexed(snapshot, index(), None, None)
    return _native.Order.sequential(known or snapshot, None, is_sharded)
