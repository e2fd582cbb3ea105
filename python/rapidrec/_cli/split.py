"""`split`, which divides payloads among files by a seeded permutation."""

import math
import os
import re
from argparse import Namespace
from contextlib import ExitStack
from fractions import Fraction

import numpy as np

from .. import _native
from .._read.dataset import plan_of
from .._read.plan import ReadPlan
from .._read.reader import read_payloads
from .._storage.target import target_of
from .._util.arguments import thread_count
from .._util.errors import Error, warn
from .._util.progress import progress_bar
from .._write.api import check_shards, write_batches
from .._write.codec import Codec
from .._write.output import Output
from .output import counted, say_written, shows_progress
from .sources import dataset_of, plain_copy, warn_of_partitions

_SIZE = (
    r"(?i)(?P<name>\w[\w.-]*)="
    r"(?:(?P<rest>rest)|(?P<count>\d+)|(?P<share>\d*[.,]?\d+(?:e-\d\d?)?)(?P<percent>%?))"
)
# Three times 0.333 is meant as the whole.
_MAX_SHORTFALL = Fraction(11, 10_000)

# A share of the records, a number of them, or None for the rest.
_Size = Fraction | int | None


def split(options: Namespace) -> None:
    options.sources, sizes = _sources_and_sizes([*options.sources, *options.sizes])
    if options.folder == "-":
        raise ValueError("'-' is standard output, which cannot hold several files. Name a folder.")
    check_shards(options.shards)
    codec = Codec.of(options.folder, options.compression or "none", options.compression_level)
    paths = {name: f"{options.folder.rstrip('/')}/{name}.tfrecord{codec.suffix}" for name in sizes}
    plan = plan_of(dataset_of(options))
    warn_of_partitions(plan, "the splits lack them")
    with ExitStack() as stack:
        outputs = []
        for path in paths.values():
            outputs.append(
                Output(target_of(path), None, codec, options.overwrite, thread_count(None), options.shards)
            )
            stack.callback(outputs[-1].discard)
        if plan.files.pipe:
            # Exact sizes need the number of records first.
            plan = stack.enter_context(plain_copy(plan, path))
        counts = _counts(sizes, _count(plan))
        _divide(plan, outputs, list(counts.values()), options)
        for output, (name, count) in zip(outputs, counts.items(), strict=True):
            say_written(output.commit(), count)
            if not count:
                warn(f"{name} has no records.")


def _sources_and_sizes(arguments: list[str]) -> tuple[list[str], dict[str, _Size]]:
    first = len(arguments)
    while (
        first > 1
        and re.fullmatch(r"[^/\\]*=[^/\\]*", arguments[first - 1])
        and not os.path.exists(arguments[first - 1])
    ):
        first -= 1
    sizes: dict[str, _Size] = {}
    for argument in arguments[first:] or arguments[-1:]:
        if not (size := re.fullmatch(_SIZE, argument)):
            raise ValueError(
                f"expected NAME=SIZE, such as train=0.9, test=10% or test=1000, not {argument!r}"
            )
        if size["name"].casefold() in map(str.casefold, sizes):
            raise ValueError(f"the name {size['name']!r} is given twice")
        if size["share"]:
            sizes[size["name"]] = Fraction(size["share"].replace(",", ".")) / (100 if size["percent"] else 1)
        else:
            sizes[size["name"]] = int(size["count"]) if size["count"] else None
    if list(sizes.values()).count(None) > 1:
        raise ValueError("only one split can take the rest")
    if set(sizes.values()) <= {0, 1} and sum(filter(None, sizes.values())) == 1:
        sizes = {name: Fraction(size or 0) for name, size in sizes.items()}
    if all(size == 0 or isinstance(size, Fraction) for size in sizes.values()):
        total = sum((size or 0 for size in sizes.values()), Fraction())
        if not 1 - _MAX_SHORTFALL <= total <= 1 + _MAX_SHORTFALL:
            raise ValueError(
                f"the shares add up to {float(total):g}, not 1. Correct them, or make one size 'rest'."
            )
        sizes = {name: Fraction(size or 0) / total for name, size in sizes.items()}
    return arguments[:first], sizes


def _count(plan: ReadPlan) -> int:
    """The index of an uncompressed local file would take memory for each record."""
    if plan.files.are_streams(plan.files.snapshot()):
        return plan.count_rows()
    return sum(batch.rows for batch in read_payloads(plan))


def _counts(sizes: dict[str, _Size], records: int) -> dict[str, int]:
    """Rounds each size down, and gives the records that are left to the largest remainders."""
    exact = {
        name: size * records if isinstance(size, Fraction) else Fraction(size or 0)
        for name, size in sizes.items()
    }
    left = records - sum(exact.values())
    if left < 0 or (left and None not in sizes.values()):
        raise ValueError(
            f"the sizes add up to {counted(round(records - left), 'record')}, but there are {records:,}. "
            "Give fractions or percentages, such as 0.8 or 80%, or make one size 'rest'."
        )
    exact |= {name: Fraction(left) for name, size in sizes.items() if size is None}
    counts = {name: math.floor(size) for name, size in exact.items()}
    for name in sorted(exact, key=lambda name: counts[name] - exact[name])[: records - sum(counts.values())]:
        counts[name] += 1
    return counts


def _divide(plan: ReadPlan, outputs: list[Output], counts: list[int], options: Namespace) -> None:
    """A record goes to the split in which the permutation puts it, so each split keeps the source's order."""
    ends, total, done = np.cumsum(counts, dtype=np.uint64), sum(counts), 0
    with progress_bar(shows_progress(), total) as advance:
        for batch in read_payloads(plan):
            places = _native.permuted(options.seed, total, done, done := done + batch.rows)
            for output, count, end in zip(outputs, counts, ends.tolist(), strict=True):
                rows = np.flatnonzero((places >= end - count) & (places < end))
                write_batches(output, [batch.data.take(rows)], count, options.shards or 1, advance)
    if done != total:
        raise Error(f"the source changed while it was read: it had {total:,} records, and then {done:,}.")
