"""Opens a read plan. Every pass over a dataset's rows starts here."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from .. import _native
from .._columns.decoder import decoder
from .._schema.projection import Projection
from .._schema.specs import stored_specs
from .._util.errors import Error, SchemaError, suggestion, warn
from .orders import native_order
from .plan import ReadPlan

_T = TypeVar("_T")
_TYPO_SAMPLE_BYTES = 1 << 20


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
    with _opened(plan, decoder_of(projection, text_as_bytes), snapshot, timers) as reader:
        yield from _batches_of(reader, plan)
    _warn_of_typos(plan, projection, reader.seen)


def read_payloads(plan: ReadPlan) -> Generator[_native.ReadBatch, None, None]:
    """Batches whose `data` is the undecoded payloads, as `_native.Strings`. The plan's columns are unused."""
    with _opened(plan, None) as reader:
        yield from _batches_of(reader, plan)


def read_whole(plan: ReadPlan) -> _native.ReadBatch:
    """All the rows, as one batch."""
    projection = plan.projection()
    with _opened(plan, decoder_of(projection)) as reader:
        whole = reader.rest()
    _warn_of_typos(plan, projection, reader.seen)
    return whole


def with_widening(plan: ReadPlan, read: Callable[[ReadPlan], _T]) -> _T:
    """Calls `read`. If a record contradicts a schema that was inferred from a sample, calls it again with
    the schema of all the records.
    """
    projection = None
    try:
        projection = plan.projection()
        return read(replace(plan, columns=projection))
    except SchemaError:
        if projection is not None and not projection.sampled:
            raise
    return read(replace(plan, columns=plan.projection(from_all_records=True)))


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
    reader = _native.Reader(native_order(plan, snapshot), plan, decoder, timers)
    try:
        yield reader
    finally:
        reader.close()
        plan.files.skipped.add(reader.take_skipped())


def _batches_of(reader: _native.Reader, plan: ReadPlan) -> Iterator[_native.ReadBatch]:
    def logging_skipped() -> Iterator[_native.ReadBatch]:
        for batch in reader:
            plan.files.skipped.add(reader.take_skipped())
            yield batch

    return logging_skipped() if plan.files.options.skip else reader


def _warn_of_typos(plan: ReadPlan, projection: Projection, seen: list[bool]) -> None:
    """A misspelt key whose spec allows absence raises nothing, and reads as missing in every record."""
    wanted = stored_specs(projection.schema)
    unseen = [key for key, was_seen in zip(wanted, seen, strict=False) if not was_seen]
    try:
        stored = plan.stats(_TYPO_SAMPLE_BYTES).keys if unseen else []
    except (Error, OSError):
        return
    others = [key for key in stored if key not in wanted]
    for key in unseen:
        if key not in stored and key not in projection.inferred and (guess := suggestion(key, others, 0.75)):
            warn(f"no record had the feature {key!r}.{guess}")
