"""`reshard` and `repair`, which copy payloads without decoding them."""

import os
import tempfile
from argparse import Namespace
from collections.abc import Iterator

from .. import _native
from .._dataset import Dataset
from .._errors import Error
from .._passes import Pass
from .._sources import is_url, local_path
from .._write import Batches, write
from .check import say_damage, skipping
from .output import counted, say, say_written, shows_progress

_SHUFFLED_BATCH = 4096


def reshard(options: Namespace) -> None:
    dataset = Dataset(options.sources)
    if not options.shuffle:
        return _copy(dataset, options, Pass(0))
    order = Pass(0, _SHUFFLED_BATCH, seed=options.seed or 0, shuffle=True)
    if not dataset._files.are_streams(dataset._files.snapshot()):
        return _copy(dataset, options, order)
    # A full permutation needs random access, so the records are first copied, beside the destination.
    folder = None
    if not is_url(options.destination):
        os.makedirs(
            folder := os.path.dirname(os.path.abspath(local_path(options.destination))), exist_ok=True
        )
    with tempfile.TemporaryDirectory(prefix=".rapidrec-", dir=folder) as scratch:
        payloads = Batches(payloads for _, payloads in dataset._payloads())
        return _copy(
            Dataset(write(os.path.join(scratch, "plain"), payloads, progress=shows_progress())),
            options,
            order,
        )


def repair(options: Namespace) -> None:
    dataset = skipping(options.sources)
    try:
        _copy(dataset, options, Pass(0))
    finally:
        say_damage(dataset.skipped)
    say(
        f"{counted(len(dataset.skipped), 'damaged range')} left out."
        if dataset.skipped
        else "Nothing was damaged."
    )


def _copy(dataset: Dataset, options: Namespace, order: Pass) -> None:
    records = 0

    def batches() -> Iterator[_native.Strings]:
        nonlocal records
        for _, payloads in dataset._payloads(order):
            records += len(payloads)
            yield payloads
        if dataset.skipped and not records:
            raise Error("there is no sound record, so nothing was written.")

    paths = write(
        options.destination,
        Batches(batches(), len(dataset) if options.shards else None),
        shards=options.shards,
        compression=options.compression or "auto",
        overwrite=options.overwrite,
        progress=shows_progress(),
    )
    say_written(paths, records)
