"""Opens a read plan. Every pass over a dataset's rows starts here."""

import itertools
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, TypeVar

from .. import _native
from .._columns.decoder import decoder
from .._schema.projection import Projection
from .._util.errors import SchemaError
from .absent_keys import warn_of_absent_keys
from .orders import native_order
from .plan import Batching, ReadPlan, Sharding
from .rows import AllRows

_T = TypeVar("_T")


class NativeBudget(NamedTuple):
    thread_count: int
    prefetch: int | None
    memory_bytes: int


class NativePlan(NamedTuple):
    """What the bindings read from a plan, as plain values.

    If they read a property, Ctrl-C during its code would be reported as a TypeError.
    """

    start: _native.Position
    sharding: Sharding
    batching: Batching
    budget: NativeBudget
    seed: int
    epoch: int

    @classmethod
    def of(cls, plan: ReadPlan) -> "NativePlan":
        budget = NativeBudget(plan.budget.thread_count, plan.budget.prefetch, plan.budget.memory_bytes)
        return cls(plan.start, plan.sharding, plan.batching, budget, plan.seed, plan.epoch)


def read_batches(
    plan: ReadPlan,
    snapshot: _native.Files | None = None,
    *,
    text_as_bytes: bool = False,
    timers: _native.Timers | None = None,
) -> Generator[_native.ReadBatch, None, None]:
    """Batches whose `data` is a dict of columns.

    With `text_as_bytes`, a "str" column is checked to be UTF-8 but stays a `BytesArray`.
    """
    projection = plan.projection()
    if projection.sparsity and plan.batching.batch_size:
        projection.sparsity.check(plan.batching.batch_size)
    with _opened(plan, decoder_of(projection, text_as_bytes), snapshot, timers) as reader:
        batches = _batches_of(reader, plan)
        for first in itertools.islice(batches, 1):
            # A training loop may never reach the end of its first epoch.
            warn_of_absent_keys(plan, projection, reader.seen, is_final=False)
            yield first
            del first
        yield from batches
    warn_of_absent_keys(plan, projection, reader.seen, is_final=True)


def read_payloads(plan: ReadPlan) -> Generator[_native.ReadBatch, None, None]:
    """Batches whose `data` is the undecoded payloads, as `_native.Strings`. The plan's columns are unused."""
    with _opened(plan, None) as reader:
        yield from _batches_of(reader, plan)


def read_whole(plan: ReadPlan, snapshot: _native.Files | None = None) -> _native.ReadBatch:
    """All the rows, as one batch."""
    projection = plan.projection()
    with _opened(plan, decoder_of(projection), snapshot) as reader:
        whole = reader.rest()
    warn_of_absent_keys(plan, projection, reader.seen if whole.rows else (), is_final=True)
    return whole


def with_widening(plan: ReadPlan, read: Callable[[ReadPlan], _T]) -> _T:
    """Calls `read`. If a record contradicts a schema that was inferred from a sample, calls it again with
    the schema of all the records.
    """

    def checked(projection: Projection) -> ReadPlan:
        if projection.sparsity:
            projection.sparsity.check(None if isinstance(plan.rows, AllRows) else plan.count_rows())
        return replace(plan, columns=projection)

    try:
        projection = plan.projection()
    except SchemaError:
        projection = plan.projection(from_all_records=True)
    first_attempt = checked(projection)
    try:
        return read(first_attempt)
    except SchemaError:
        if not projection.sampled:
            raise
    return read(checked(plan.projection(from_all_records=True)))


def decoder_of(projection: Projection, text_as_bytes: bool = False) -> _native.Decoder:
    return decoder(projection.schema, projection.inferred, projection.closed, text_as_bytes)


@contextmanager
def _opened(
    plan: ReadPlan,
    decoder: _native.Decoder | None,
    snapshot: _native.Files | None = None,
    timers: _native.Timers | None = None,
) -> Iterator[_native.Reader]:
    snapshot = snapshot or plan.files.snapshot()
    plan.rows.check_files(snapshot.identities)
    reader = _native.Reader(native_order(plan, snapshot), NativePlan.of(plan), decoder, timers)
    try:
        yield reader
    finally:
        reader.close()
        plan.files.skipped.add(reader.take_skipped())
    plan.files.skipped.check_limit()


def _batches_of(reader: _native.Reader, plan: ReadPlan) -> Iterator[_native.ReadBatch]:
    def logging_skipped() -> Iterator[_native.ReadBatch]:
        for batch in reader:
            plan.files.skipped.add(reader.take_skipped())
            plan.files.skipped.check_limit()
            yield batch

    return logging_skipped() if plan.files.options.skip else reader
