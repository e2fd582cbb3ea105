"""Runs a loader's plan: reads it epoch after epoch, and adds columns and transforms to each batch."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _native
from .._columns import Batch
from .._schema.projection import InferredProjection, Projection
from .plan import Blocks, ReadPlan, Shuffled
from .reader import read_batches

if TYPE_CHECKING:
    from .._util.shared import SharedValues

_MAX_TRANSFORM_THREADS = 8
_OnPass = Callable[[ReadPlan, _native.Files], None]


class LoaderOptions(NamedTuple):
    """What a loader does beyond reading its plan. `Dataset.batches` documents the first six."""

    repeat: bool = False
    index_key: str | None = None
    seed_key: str | None = None
    transform: Callable[[Batch], Any] | None = None
    random_transform: Callable[[Any, np.random.Generator], Any] | None = None
    progress: bool = False
    convert: Callable[[Any], Any] | None = None
    """Applied last, to turn a batch into a framework's tensors."""
    convert_is_slow: bool = False
    """Whether `convert` runs on the transform threads, instead of the consumer's."""
    resolve_plan: Callable[[ReadPlan], ReadPlan] | None = None
    """Called before each use of the plan, to fill in what was unknown when it was made, such as the rank."""
    stays_at_end: bool = False
    """Whether the position stays at the end of a finished epoch, instead of moving to the next."""


class LoadedBatch(NamedTuple):
    """A batch, and where to resume after it."""

    data: Any
    rows: int
    bytes: int
    decoded_bytes: int
    epoch: int
    position: _native.Position


class Stats:
    """What a loader has delivered, and where the time went."""

    def __init__(self) -> None:
        self.batches = self.records = self.bytes = 0
        self.waiting = 0.0
        self.timers = _native.Timers()
        # Each thread adds to its own entry, so no lock is needed.
        self._transforming: dict[int, float] = {}

    def add_transforming(self, seconds: float) -> None:
        thread = threading.get_ident()
        self._transforming[thread] = self._transforming.get(thread, 0.0) + seconds

    def as_dict(self) -> dict[str, Any]:
        return {
            "batches": self.batches,
            "records": self.records,
            "bytes": self.bytes,
            "reading_seconds": self.timers.reading,
            "inflating_seconds": self.timers.inflating,
            "decoding_seconds": self.timers.decoding,
            "transforming_seconds": sum(list(self._transforming.values()), 0.0),
            "waiting_seconds": self.waiting,
        }


def differs_by_epoch(plan: ReadPlan, options: LoaderOptions) -> bool:
    """Whether anything in the batches is random."""
    return bool(
        isinstance(plan.order, Shuffled | Blocks)
        or plan.columns.is_random
        or options.random_transform
        or options.seed_key is not None
    )


def shared_epoch(columns: Projection | InferredProjection) -> SharedValues | None:
    """Holds the epoch of `Dataset.set_epoch`. Only a dataset with random columns needs one."""
    if not columns.is_random:
        return None
    from .._util.shared import SharedValues

    return SharedValues(epoch=0)


def load_batches(
    plan: ReadPlan, options: LoaderOptions, stats: Stats, on_pass: _OnPass
) -> Generator[LoadedBatch, None, None]:
    """The rest of the plan's epoch and, with `repeat`, all later ones. `on_pass` is called before each."""
    batches = _read(plan, options, stats, on_pass)
    if not (options.transform or options.random_transform or options.convert_is_slow):
        return batches
    from .._util.prefetch import map_ahead

    threads = min(plan.budget.thread_count, _MAX_TRANSFORM_THREADS)
    ahead = threads if plan.budget.prefetch is None else plan.budget.prefetch
    memory, transform = plan.budget.memory_bytes, partial(_transform, plan, options, stats)
    return map_ahead(transform, batches, threads, ahead, lambda batch: 2 * batch.decoded_bytes / memory)


def _read(
    plan: ReadPlan, options: LoaderOptions, stats: Stats, on_pass: _OnPass
) -> Generator[LoadedBatch, None, None]:
    while True:
        is_empty, snapshot = True, plan.files.snapshot()
        on_pass(plan, snapshot)
        with closing(read_batches(plan, snapshot, timers=stats.timers)) as batches:
            for batch in batches:
                data, row_ids, is_empty = batch.data, batch.row_ids, False
                if row_ids is not None:
                    if options.index_key is not None:
                        _add_column(data, "index_key", options.index_key, row_ids)
                    if options.seed_key is not None:
                        seeds = _native.row_seeds(plan.seed, plan.epoch, row_ids)
                        _add_column(data, "seed_key", options.seed_key, seeds)
                yield LoadedBatch(
                    data, batch.rows, batch.bytes, batch.decoded_bytes, plan.epoch, batch.position
                )
        if not options.repeat:
            return
        if is_empty and not plan.start.rows:
            # A rank may have more DataLoader workers than batches. The others then repeat them all.
            if plan.sharding.worker > 0:
                return
            raise _nothing_to_repeat(plan)
        plan = replace(plan, epoch=plan.epoch + 1, start=_native.Position())


def _add_column(batch: Batch, argument: str, key: str, column: Any) -> None:
    if key in batch:
        raise ValueError(f"{argument} {key!r} is already a feature: choose another")
    batch[key] = column


def _nothing_to_repeat(plan: ReadPlan) -> ValueError:
    rows, sharding = plan.count_rows(), plan.sharding
    if not rows or plan.count_batches():
        return ValueError("repeat=True has nothing to repeat: the dataset has no rows that can be read")
    return ValueError(
        f"repeat=True has nothing to repeat: with remainder={sharding.remainder!r}, the dataset's {rows} "
        f"rows give rank {sharding.rank} no batch, because a global batch has {plan.global_batch_size} rows. "
        "Lower batch_size, or use remainder='pad'."
    )


def _transform(plan: ReadPlan, options: LoaderOptions, stats: Stats, batch: LoadedBatch) -> LoadedBatch:
    start = perf_counter()
    data = options.transform(batch.data) if options.transform else batch.data
    if options.random_transform:
        number = max(-(-batch.position.rows // plan.global_batch_size) - 1, 0)
        # Each number fills exactly two 32-bit words, so different numbers never give the same seed.
        words = np.array([plan.seed, batch.epoch, plan.sharding.rank, number], dtype="<u8").view("<u4")
        data = options.random_transform(data, np.random.default_rng(words))
    if options.convert and options.convert_is_slow:
        data = options.convert(data)
    stats.add_transforming(perf_counter() - start)
    return batch._replace(data=data)
