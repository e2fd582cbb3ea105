"""The sources that commands read."""

import sys
from argparse import Namespace
from typing import Any

from .._read.dataset import Dataset, plan_of


def dataset_of(options: Namespace, **dataset_options: Any) -> Dataset:
    """`-` is standard input."""
    if "-" in options.sources and len(options.sources) > 1:
        raise ValueError("'-' is standard input, which must be the only source")
    source = sys.stdin.buffer if options.sources == ["-"] else options.sources
    return Dataset(source, message=_message_of(options), **dataset_options)


def skipping_dataset(options: Namespace) -> Dataset:
    """A dataset that skips corrupt data and lists it, but gives no warnings."""
    dataset = dataset_of(options, on_corrupt="skip")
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
