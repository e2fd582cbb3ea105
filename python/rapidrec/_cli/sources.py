"""The sources that commands read."""

import os
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._read.dataset import Dataset, plan_of
from .._read.plan import ReadPlan
from .._read.reader import read_payloads
from .._storage.names import is_url, local_path
from .._util.errors import warn
from .output import shows_progress


def dataset_of(options: Namespace, **dataset_options: Any) -> Dataset:
    """`-` is standard input."""
    if "-" in options.sources and len(options.sources) > 1:
        raise ValueError("'-' is standard input, which must be the only source")
    source = sys.stdin.buffer if options.sources == ["-"] else options.sources
    return Dataset(source, message=_message_of(options), **dataset_options)


def warn_of_partitions(plan: ReadPlan, consequence: str) -> None:
    if keys := plan.files.partition_keys:
        warn(
            f"the columns {', '.join(keys)} come from the names of folders, so {consequence}. To put them "
            "into "
            "the records, run: rapidrec query 'FROM records' SOURCE --to DESTINATION"
        )


def types_of(options: Namespace) -> dict[str, str]:
    """The standard name of each `--type`."""
    if not options.types:
        return {}
    if getattr(options, "message", None):
        raise ValueError("the fields of a message have their own types, so --type does not apply")
    from ..convert._types import given_types

    return given_types(dict(options.types))


@contextmanager
def plain_copy(plan: ReadPlan, beside: str) -> Iterator[ReadPlan]:
    """The same records in a temporary, uncompressed file, which is on the disk of the output `beside`."""
    from .._write import Batches, write

    folder = None
    if not (is_url(beside) or beside == "-"):
        os.makedirs(folder := os.path.dirname(os.path.abspath(local_path(beside))), exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".rapidrec-", dir=folder) as scratch:
        payloads = Batches(batch.data for batch in read_payloads(plan))
        yield plan_of(Dataset(write(os.path.join(scratch, "plain"), payloads, progress=shows_progress())))


def skipping_dataset(options: Namespace, **dataset_options: Any) -> Dataset:
    """A dataset that skips corrupt data and lists it, but gives no warnings."""
    dataset = dataset_of(options, on_corrupt="skip", **dataset_options)
    plan_of(dataset).files.skipped.warns = False
    return dataset


def _message_of(options: Namespace) -> Any:
    path, name = getattr(options, "proto", None), getattr(options, "message", None)
    if (path is None) != (name is None):
        raise ValueError("--proto and --message must be given together")
    if path is None or name is None:
        return None
    from .._schema.descriptors import find_in_set

    return find_in_set(path, name)
