"""`reshard` and `repair`, which copy payloads without decoding them."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace

from .. import _native
from .._read.dataset import plan_of
from .._read.plan import Batching, ReadPlan, Shuffled
from .._read.reader import read_payloads
from .._util.errors import Error
from .._write import Batches, write
from .check import say_skipped
from .output import counted, say, say_written, shows_progress
from .sources import dataset_of, plain_copy, skipping_dataset, warn_of_partitions

_SHUFFLED_BATCH = 4096


def reshard(options: Namespace) -> None:
    plan = plan_of(dataset_of(options))
    warn_of_partitions(plan, "the copy lacks them")
    if not options.shuffle:
        return _copy(plan, options)
    if not plan.files.pipe and not plan.files.are_streams(plan.files.snapshot()):
        return _copy_shuffled(plan, options)
    # A full permutation needs random access.
    with plain_copy(plan, options.destination) as plain:
        return _copy_shuffled(plain, options)


def repair(options: Namespace) -> None:
    dataset = skipping_dataset(options)
    warn_of_partitions(plan_of(dataset), "the copy lacks them")
    report = sys.stderr if options.destination == "-" else sys.stdout
    try:
        _copy(plan_of(dataset), options)
    finally:
        with redirect_stdout(report):
            say_skipped(dataset.skipped)
    ranges = counted(len(dataset.skipped), "damaged range")
    say(f"{ranges} skipped." if dataset.skipped else "Nothing was damaged.", report)


def _copy_shuffled(plan: ReadPlan, options: Namespace) -> None:
    _copy(
        replace(plan, order=Shuffled(), batching=Batching(_SHUFFLED_BATCH), seed=options.seed or 0), options
    )


def _copy(plan: ReadPlan, options: Namespace) -> None:
    records = 0

    def refuse_foreign_files() -> None:
        for path, skipped in plan.files.skipped.foreign.items():
            raise Error(f"{path}: {skipped.reason} It cannot be repaired, so nothing was written.", path)

    def batches() -> Iterator[_native.Strings]:
        nonlocal records
        for batch in read_payloads(plan):
            refuse_foreign_files()
            records += batch.rows
            yield batch.data
        refuse_foreign_files()
        if plan.files.skipped.by_start and not records:
            raise Error("there is no valid record, so nothing was written.")

    paths = write(
        options.destination,
        Batches(batches(), plan.count_rows() if options.shards and not plan.files.pipe else None),
        shards=options.shards,
        compression=options.compression or "auto",
        compression_level=options.compression_level,
        overwrite=options.overwrite,
        progress=shows_progress(),
    )
    say_written(paths, records)
