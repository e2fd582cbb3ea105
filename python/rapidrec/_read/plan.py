"""The read plan: one frozen value that says what is read, in what order, and by whom.

`ReadPlan.__post_init__` is the only place that decides what may be combined. Users' pickles name the classes
here, so see `pickles.py` before moving one, and give any new field a default.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from .. import _native
from .._columns import Array
from .._native import Position, SeekRange, default_memory
from .._schema.inference import DEFAULT_SAMPLE_BYTES, SchemaStats
from .._schema.projection import InferredProjection, Projection
from .._schema.specs import Schema
from .._storage.snapshots import FileRange
from .._util.arguments import thread_count, whole_number
from .._util.errors import warn
from .files import FileSet
from .indexing import Index
from .rows import AllRows, FileSizes, Rows, check_sizes

_MAX_PADDED_BATCH = 1 << 24
_MAX_MEMORY = 1 << 48
_MAX_LANES = 1 << 16
DEFAULT_LANES = 32


class Sequential(NamedTuple):
    """The rows in their own order."""


class Ranges(NamedTuple):
    """Only the records in these ranges, which is how a task of a job reads its split."""

    ranges: tuple[FileRange, ...]
    seeks: dict[tuple[int, int], SeekRange] | None = None
    """By a range's file and offset, the piece of a compressed file that holds it."""


class Shuffled(NamedTuple):
    """A new random order for each seed and epoch. `orders.py` picks the algorithm that suits the files."""

    buffer: int | None = None
    """The size of the shuffle buffer in records, if the user gave one."""


class Blocks(NamedTuple):
    """A new random order for each seed and epoch, of which each rank reads only its own blocks."""

    lanes: int


Order: TypeAlias = Sequential | Ranges | Shuffled | Blocks


def order_of_arguments(shuffle: bool | str, shuffle_buffer: int | None, lanes: int) -> Order:
    """Checks the arguments of `Dataset.batches`."""
    buffer = None if shuffle_buffer is None else whole_number("shuffle_buffer", shuffle_buffer)
    if (lanes := whole_number("lanes", lanes)) > _MAX_LANES:
        raise ValueError(f"lanes must be at most {_MAX_LANES}, not {lanes}")
    if isinstance(shuffle, str) and shuffle == "blocks":
        if buffer:
            raise ValueError(
                'shuffle="blocks" has no buffer, so leave out shuffle_buffer. See lanes instead.'
            )
        return Blocks(lanes)
    if lanes != DEFAULT_LANES:
        raise ValueError('lanes applies only to shuffle="blocks"')
    if isinstance(shuffle, str) and shuffle:
        warn(f'shuffle={shuffle!r} is taken as True. The only string with a meaning of its own is "blocks".')
    return Shuffled(buffer) if shuffle or buffer else Sequential()


class Sharding(NamedTuple):
    """Which rows of each global batch this reader takes."""

    rank: int = 0
    world_size: int = 1
    remainder: str = "keep"
    worker: int = 0
    """DataLoader worker id. A rank's workers take global batches in turn."""
    workers: int = 1

    @classmethod
    def of_arguments(cls, rank: int, world_size: int, remainder: str | None) -> Sharding:
        """Checks the arguments of `Dataset.batches`."""
        rank, world_size = whole_number("rank", rank, minimum=0), whole_number("world_size", world_size)
        if rank >= world_size:
            raise ValueError(f"rank must be below world_size, {world_size}, not {rank}")
        if remainder not in ("keep", "drop", "pad") and (remainder is not None or world_size > 1):
            raise ValueError(
                f"remainder must be 'drop' or 'pad', which give every rank the same number of full batches, "
                f"or 'keep', which gives each record exactly once; not {remainder!r}"
            )
        return cls(rank, world_size, remainder or "keep")

    @property
    def has_other_readers(self) -> bool:
        return self.world_size * self.workers > 1


class Batching(NamedTuple):
    """How rows are grouped into batches."""

    batch_size: int | None = None
    """The rows in this rank's batch. With None, batches end wherever is efficient."""
    with_row_ids: bool = False


class Budget(NamedTuple):
    """The resources that a reader may use. They never change what it gives."""

    threads: int | None = None
    """With None, the cores that the reading process may use."""
    prefetch: int | None = None
    """The most batches to decode ahead of the consumer."""
    memory: int | None = None
    """The bytes that may be read ahead: half for input, and half for decoded batches."""

    @property
    def thread_count(self) -> int:
        return thread_count(self.threads)

    @property
    def memory_bytes(self) -> int:
        return min(self.memory or default_memory(self.thread_count), _MAX_MEMORY)


class Buckets(NamedTuple):
    """Rows of like length share a global batch."""

    key: str
    lengths: list[Array]
    """For each view of a mix, or for the plan alone: the uint32 length of `key` in each row."""


class MixOrigin(NamedTuple):
    """Where a mix got its present weights."""

    epoch: int
    rows: int
    draws: list[list[int]]
    """For each lane, how many rows each source had given by then."""


@dataclass(frozen=True, eq=False)
class ViewRows:
    """Rows that are made from the rows of other plans. `views/` has the kinds."""

    length: int
    schema: Schema
    """The columns. A plan may ask for fewer, for text as "str", and for some arrays undecoded."""
    digest: str
    """Stands for everything that decides which rows there are, apart from the files and a mix's weights."""
    file_sizes: FileSizes
    """The sizes of the plan's files when the view was made."""

    @property
    def is_mix(self) -> bool:
        return isinstance(self, MixRows)

    @property
    def sources(self) -> Sequence[ReadPlan]:
        raise NotImplementedError

    def open(self, wanted: Schema | None, opening: Any) -> _native.View:
        """See `view_rows.open_view`."""
        raise NotImplementedError

    def can_copy(self, key: str) -> bool:
        """See `view_rows.can_copy`."""
        return False

    def first_passes(self) -> dict[str, list[Array]]:
        """What a saved index keeps, so that the view can be made again without reading."""
        views = (source.rows for source in self.sources if isinstance(source.rows, ViewRows))
        return {key: arrays for view in views for key, arrays in view.first_passes().items()}

    def count(self, files: FileSet, threads: int | None, snapshot: _native.Files | None = None) -> int:
        return self.length

    def check_files(self, files: _native.Files | Index) -> None:
        check_sizes(files, self.file_sizes)

    def fingerprint(self) -> bytes:
        return self.digest.encode()


@dataclass(frozen=True, eq=False)
class MixRows(ViewRows):
    """Rows of several plans in turn. The files of its own plan are all of theirs, and are never read."""

    mixed: Sequence[ReadPlan]
    weights: list[int]
    positions: Array | None = None
    """The uint64 positions of the only rows to read."""

    @property
    def sources(self) -> Sequence[ReadPlan]:
        return self.mixed


@dataclass(frozen=True)
class ReadPlan:
    """Describes one pass. Derive others with `dataclasses.replace`, and open them with `reader.py`."""

    files: FileSet
    columns: Projection | InferredProjection
    rows: Rows | ViewRows = AllRows()
    order: Order = Sequential()
    sharding: Sharding = Sharding()
    batching: Batching = Batching()
    budget: Budget = Budget()
    seed: int = 0
    epoch: int = 0
    """With the seed, it decides the shuffled order and the random crops and flips."""
    start: Position = Position()
    has_fresh_seed: bool = False
    """Whether the seed was drawn for `seed=None`. A loaded state then replaces it."""
    buckets: Buckets | None = None
    mix_origin: MixOrigin | None = None

    def __post_init__(self) -> None:
        batch_size = self.batching.batch_size
        if self.files.pipe:
            uses = {
                "a job": isinstance(self.order, Ranges),
                "shuffling": not isinstance(self.order, Sequential),
                "dividing it among ranks or workers": self.sharding.has_other_readers,
                "a selection or a view": not isinstance(self.rows, AllRows) or self.buckets,
            }
            for use in filter(uses.get, uses):
                self.files.pipe.refuse(use)
        if isinstance(self.order, Ranges) and not isinstance(self.rows, AllRows):
            raise ValueError(
                "a selection of rows or a view cannot be split by file. Write it out, or filter in the job."
            )
        if isinstance(self.order, Blocks) and batch_size is None:
            raise ValueError("the order of blocks depends on the batch size, so the plan needs one")
        if self.has_fresh_seed and self.sharding.world_size > 1:
            raise ValueError(
                "seed=None would give each rank its own order, so rows would be lost and repeated. "
                "Pass the same seed on every rank."
            )
        if batch_size is None:
            if self.sharding != Sharding():
                raise ValueError("only a plan that has a batch size can be sharded")
            return
        whole_number("batch_size * world_size", self.global_batch_size)
        if self.sharding.remainder == "pad" and batch_size > _MAX_PADDED_BATCH:
            raise ValueError(f"with remainder='pad', batch_size must be at most 2**24, not {batch_size}")

    @property
    def is_read_as_view(self) -> bool:
        return isinstance(self.rows, ViewRows) or self.buckets is not None

    def file_sets(self) -> list[FileSet]:
        """The files that records are read from. A mix has several sets."""
        if not isinstance(self.rows, ViewRows):
            return [self.files]
        return list(dict.fromkeys(files for source in self.rows.sources for files in source.file_sets()))

    @property
    def global_batch_size(self) -> int:
        return (self.batching.batch_size or 1) * self.sharding.world_size

    @property
    def batches_before_start(self) -> int:
        return -(-self.start.rows // self.global_batch_size)

    def count_rows(self) -> int:
        """The rows of all ranks together, in any order. This may build the index."""
        return self.rows.count(self.files, self.budget.threads)

    def count_rows_if_cheap(self) -> int | None:
        """As `count_rows`, or None if counting would inflate or download the files."""
        if self.files.pipe:
            return None
        needs_scan = isinstance(self.rows, AllRows) and not (
            self.files.given_index or isinstance(self.order, Blocks)
        )
        is_slow = needs_scan and self.files.are_streams(self.files.snapshot())
        return None if is_slow else self.count_rows()

    def count_batches(self) -> int:
        """This rank's batches in a whole epoch."""
        full, left = divmod(self.count_rows(), self.global_batch_size)
        rank, world_size, remainder = self.sharding.rank, self.sharding.world_size, self.sharding.remainder
        if remainder == "keep":
            # The last rows are divided evenly, so a rank may get none of them.
            return full + (-left * (rank + 1) // world_size < -left * rank // world_size)
        return full + (remainder == "pad" and left > 0)

    def stats(self, sample_bytes: int | None) -> SchemaStats:
        """What a sample of the records holds. Corrupt data ends the sample, and is left to the reader."""
        given = self.files.given_index
        if given and sample_bytes and sample_bytes <= DEFAULT_SAMPLE_BYTES and (saved := given.load_sample()):
            return SchemaStats(saved)
        return self.files.sample(sample_bytes, self.budget.thread_count, allow_corrupt=True)

    def projection(self, *, from_all_records: bool = False) -> Projection:
        """The columns to decode. Unless they were given, they are inferred on first use, from a sample."""
        if isinstance(self.columns, Projection):
            return self.columns
        return self.columns.get(self.stats, from_all_records=from_all_records)
