"""Reads the sample of records from which a schema is inferred."""

from .. import _native
from .._schema.inference import SchemaStats
from .._util.errors import CorruptRecordError
from .snapshots import END_OF_FILE, FileRange

# If there are too many files to read this much of each, some files are left out of the sample.
_MIN_FILE_SAMPLE = 64 << 10


def sample_stats(
    snapshot: _native.Files, sample_bytes: int | None, threads: int, *, allow_corrupt: bool = False
) -> SchemaStats:
    """With `allow_corrupt`, corrupt data is an error only if no valid record comes before it."""
    collected = collect_sample(snapshot, sample_bytes, threads)
    failure = collected["failure"]
    if failure and not (allow_corrupt and isinstance(failure, CorruptRecordError) and collected["records"]):
        raise failure
    return SchemaStats(collected)


def collect_sample(
    snapshot: _native.Files, sample_bytes: int | None, threads: int
) -> "_native._CollectedStats":
    ends = _sample_ends(snapshot.sizes, sample_bytes)
    ranges = [FileRange(file, end=end) for file, end in zip(snapshot.ids, ends, strict=True)]
    return _native.stats_of_order(_native.Order.sequential(snapshot, ranges, is_sharded=False), threads)


def _sample_ends(sizes: list[int], sample_bytes: int | None) -> list[int]:
    """How far to read each file: in proportion to its size, over evenly spaced files."""
    if sample_bytes is None:
        return [END_OF_FILE] * len(sizes)
    # A pipe has no size.
    if sizes == [0]:
        return [sample_bytes]
    filled = [place for place, size in enumerate(sizes) if size]
    max_files = max(sample_bytes // _MIN_FILE_SAMPLE, 16)
    stride = 1 if sum(sizes) <= sample_bytes else -(-len(filled) // max_files)
    chosen = set(filled[::stride])
    total = sum(sizes[place] for place in chosen)
    return [
        max(sample_bytes * size // total, 1) if place in chosen else 0 for place, size in enumerate(sizes)
    ]
