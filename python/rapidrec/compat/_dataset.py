"""`tf.data` pipelines, as chains of Python iterators."""

from __future__ import annotations

import itertools
import operator
import os
import random
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from .. import _native
from .._read import dataset as native_dataset
from .._read.plan import Batching
from .._read.reader import read_payloads
from .._util.arguments import compression_name, thread_count, whole_number
from .._util.prefetch import map_ahead, prefetched
from ._advice import unsupported_name
from ._composites import RaggedTensor, SparseTensor, concat_chunks, stack_chunk
from ._files import path_of
from ._parsing import RecordGroup
from ._tensor import Tensor, one_string, tensor

AUTOTUNE = -1
_LEAVES = frozenset([Tensor, SparseTensor, RaggedTensor])
_GROUP_RECORDS = 64
# A batch is stacked in chunks of this size, so the row tensors are freed before they slow garbage collection.
_CHUNK_ROWS = 32
# For a faster call, the overhead of a thread is larger than the gain.
_MIN_SECONDS_FOR_THREADS = 3e-4
_TIMED_CALLS = 4


class Dataset:
    """A sequence of tensors, or of tuples and dicts of tensors. It can be iterated any number of times."""

    def __init__(self, elements: Callable[[], Iterable[Any]]) -> None:
        self._elements = elements

    def __iter__(self) -> Iterator[Any]:
        return iter(self._elements())

    def as_numpy_iterator(self) -> Iterator[Any]:
        """Iterates over the elements, with plain arrays, NumPy scalars and `bytes` instead of tensors."""
        return _NumpyIterator(partial(_map_structure, _as_numpy), self)

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Applies `map_func` to each element, in order. A tuple is passed as several arguments."""
        threads = thread_count(None if num_parallel_calls == AUTOTUNE else num_parallel_calls or 1)

        def call(element: Any) -> Any:
            result = _applied(map_func, element)
            return _as_tensors(tuple(result) if isinstance(result, list) else result)

        return Dataset(lambda: _parallel_map(call, iter(self), threads) if threads > 1 else map(call, self))

    def filter(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """Keeps the elements for which `predicate` is true."""
        return Dataset(lambda: filter(partial(_applied, predicate), self))

    def shuffle(
        self,
        buffer_size: int,
        seed: int | None = None,
        reshuffle_each_iteration: bool = True,
        name: str | None = None,
    ) -> Dataset:
        """Shuffles the elements by drawing them at random from a buffer of `buffer_size` elements."""
        size = whole_number("buffer_size", buffer_size)
        first = random.SystemRandom().getrandbits(64) if seed is None else operator.index(seed)
        passes = itertools.count(step=int(reshuffle_each_iteration is not False))
        return Dataset(lambda: _shuffled(self, size, random.Random(f"{first} {next(passes)}")))

    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Stacks every `batch_size` consecutive elements along a new first dimension."""
        return Dataset(partial(self._batches, whole_number("batch_size", batch_size), bool(drop_remainder)))

    def _batches(self, size: int, drop_remainder: bool) -> Iterator[Any]:
        elements = iter(self)
        while True:
            chunks, count = [], 0
            while rows := list(itertools.islice(elements, min(_CHUNK_ROWS, size - count))):
                chunks.append(_zip_structures(stack_chunk, rows))
                count += len(rows)
            if count < (size if drop_remainder else 1):
                return
            yield _zip_structures(concat_chunks, chunks)

    def prefetch(self, buffer_size: int | None, name: str | None = None) -> Dataset:
        """Prepares up to `buffer_size` elements in advance, on a background thread."""
        ahead = 2 if buffer_size in (None, AUTOTUNE) else whole_number("buffer_size", buffer_size, minimum=0)
        return Dataset(lambda: prefetched(iter(self), ahead))

    def take(self, count: int, name: str | None = None) -> Dataset:
        """Keeps the first `count` elements. -1 keeps all of them."""
        return Dataset(lambda: itertools.islice(self, _limit(count)))

    def skip(self, count: int, name: str | None = None) -> Dataset:
        """Skips the first `count` elements. -1 skips all of them."""
        return Dataset(lambda: () if count < 0 else itertools.islice(self, _limit(count), None))

    def repeat(self, count: int | None = None, name: str | None = None) -> Dataset:
        """Repeats the dataset `count` times. `None` or -1 repeats it forever."""

        def passes() -> Iterator[Any]:
            for _ in itertools.islice(itertools.count(), _limit(count)):
                elements = iter(self)
                if not (first := list(itertools.islice(elements, 1))):
                    return
                yield from itertools.chain(first, elements)

        return Dataset(passes)

    def shard(self, num_shards: int, index: int, name: str | None = None) -> Dataset:
        """Keeps every `num_shards`-th element, starting at element `index`."""
        step, start = whole_number("num_shards", num_shards), whole_number("index", index, minimum=0)
        if start >= step:
            raise ValueError(f"index must be below num_shards, {step}, not {start}")
        return Dataset(lambda: itertools.islice(self, start, None, step))

    def __getattr__(self, name: str) -> NoReturn:
        raise unsupported_name("TFRecordDataset", name, (each for each in vars(Dataset) if each[0] != "_"))


class TFRecordDataset(Dataset):
    """The records of TFRecord files, as scalar string tensors.

    With no `compression_type`, the compression of each file is detected. `num_parallel_reads=n` interleaves
    `n` files, one record at a time. It is not needed for speed: without it, reading uses every core.
    """

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: int | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
    ) -> None:
        is_one = isinstance(filenames, str | bytes | os.PathLike) or getattr(filenames, "ndim", 1) == 0
        self._paths = [path_of(path) for path in ([filenames] if is_one else filenames)]
        self._compression = (
            "auto" if compression_type is None else one_string(compression_type, "compression_type").decode()
        )
        # To TensorFlow, "ZSTD" means no compression, and "SNAPPY" is not Hadoop's format.
        if compression_name(self._compression) in ("zstd", "snappy"):
            raise ValueError(f"compression must be 'GZIP', 'ZLIB', '' or None, not {self._compression!r}")
        self._cycle = thread_count(None if num_parallel_reads == AUTOTUNE else num_parallel_reads or 1)

    def __iter__(self) -> Iterator[Any]:
        if self._cycle == 1:
            return self._records(self._paths, None)
        return _interleaved((self._records([path], 1) for path in self._paths), self._cycle)

    def _payloads(self, paths: list[str], size: int, threads: int | None) -> Iterator[_native.Strings]:
        if paths:
            files = native_dataset.Dataset(paths, compression=self._compression, threads=threads)
            plan = replace(native_dataset.plan_of(files), batching=Batching(size))
            yield from (batch.data for batch in read_payloads(plan))

    def _records(self, paths: list[str], threads: int | None) -> Iterator[Tensor]:
        for payloads in self._payloads(paths, _GROUP_RECORDS, threads):
            group = RecordGroup(payloads)
            for row in range(len(payloads)):
                record = np.array(payloads.get(row), object).view(Tensor)
                record.origin = group, row  # type: ignore[attr-defined]
                yield record

    def _batches(self, size: int, drop_remainder: bool) -> Iterator[Any]:
        if self._cycle > 1:
            yield from super()._batches(size, drop_remainder)
            return
        for payloads in self._payloads(self._paths, size, None):
            if len(payloads) == size or not drop_remainder:
                yield np.fromiter(payloads.tolist(), object, len(payloads)).view(Tensor)


class _NumpyIterator(map):  # type: ignore[type-arg]
    def next(self) -> Any:
        return next(self)


def _limit(count: int | None) -> int | None:
    return None if count is None or count < 0 else operator.index(count)


def _applied(function: Callable[..., Any], element: Any) -> Any:
    return function(*element) if type(element) is tuple else function(element)


def _like(model: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    return getattr(model, "_make", tuple)(items)


def _map_structure(function: Callable[[Any], Any], element: Any) -> Any:
    if isinstance(element, Mapping):
        return {key: _map_structure(function, item) for key, item in element.items()}
    if isinstance(element, tuple):
        return _like(element, (_map_structure(function, item) for item in element))
    return function(element)


def _as_numpy(leaf: Any) -> Any:
    return leaf.numpy() if hasattr(leaf, "numpy") else leaf


def _as_tensors(result: Any) -> Any:
    if type(result) is dict and _LEAVES.issuperset(map(type, result.values())):
        return result
    return _map_structure(
        lambda leaf: leaf if leaf is None or type(leaf) in _LEAVES else tensor(leaf), result
    )


def _zip_structures(join: Callable[[Sequence[Any]], Any], rows: Sequence[Any]) -> Any:
    """Merges `rows` that have the same nested structure, by calling `join` on the corresponding leaves."""
    first = rows[0]
    if isinstance(first, dict):
        if odd := next((row.keys() ^ first.keys() for row in rows if len(row) != len(first)), None):
            raise ValueError(f"elements cannot be batched, because only some have the key {min(odd)!r}")
        return {key: _zip_structures(join, [row[key] for row in rows]) for key in first}
    if isinstance(first, tuple):
        return _like(first, (_zip_structures(join, leaves) for leaves in zip(*rows, strict=True)))
    return None if first is None else join(rows)


def _shuffled(elements: Iterable[Any], size: int, rng: random.Random) -> Iterator[Any]:
    buffer: list[Any] = []
    for element in elements:
        buffer.append(element)
        if len(buffer) == size:
            place = rng.randrange(size)
            buffer[place], buffer[-1] = buffer[-1], buffer[place]
            yield buffer.pop()
    rng.shuffle(buffer)
    yield from buffer


def _interleaved(waiting: Iterator[Iterator[Tensor]], cycle: int) -> Iterator[Tensor]:
    active = deque(itertools.islice(waiting, cycle))
    while active:
        if (record := next(active[0], None)) is None:
            active.popleft()
            active.extend(itertools.islice(waiting, 1))
        else:
            active.rotate(-1)
            yield record


def _parallel_map(call: Callable[[Any], Any], elements: Iterator[Any], threads: int) -> Iterator[Any]:
    quickest = _MIN_SECONDS_FOR_THREADS
    for element in itertools.islice(elements, _TIMED_CALLS):
        start = time.perf_counter()
        result = call(element)
        quickest = min(quickest, time.perf_counter() - start)
        yield result
    rest = (element for element in elements)
    yield from (
        map(call, rest) if quickest < _MIN_SECONDS_FOR_THREADS else map_ahead(call, rest, threads, threads)
    )
