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
from .._util.prefetch import made_ahead, map_ahead
from ._advice import not_offered
from ._composites import RaggedTensor, SparseTensor, joined_piles, piled
from ._files import path_of
from ._parsing import Neighbours
from ._tensor import Tensor, one_string, tensor

AUTOTUNE = -1
_LEAVES = frozenset([Tensor, SparseTensor, RaggedTensor])
_NEIGHBOURS = 64
# Stacking a batch so many rows at a time frees their tensors before they burden the garbage collector.
_PILE = 32
# Handing a quicker call to a thread would cost more than it gains.
_SECONDS_WORTH_A_THREAD = 3e-4
_TIMED_CALLS = 4


class Dataset:
    """Elements that are tensors, or tuples and dicts of them. It can be iterated any number of times."""

    def __init__(self, elements: Callable[[], Iterable[Any]]) -> None:
        self._elements = elements

    def __iter__(self) -> Iterator[Any]:
        return iter(self._elements())

    def as_numpy_iterator(self) -> Iterator[Any]:
        """The elements, with plain arrays, NumPy scalars and `bytes` in place of tensors."""
        return _NumpyIterator(partial(_each_leaf, _as_numpy), self)

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """What `map_func` gives for each element, in order. A tuple is passed as several arguments."""
        threads = thread_count(None if num_parallel_calls == AUTOTUNE else num_parallel_calls or 1)

        def call(element: Any) -> Any:
            result = _applied(map_func, element)
            return _as_tensors(tuple(result) if isinstance(result, list) else result)

        return Dataset(lambda: _parallel_map(call, iter(self), threads) if threads > 1 else map(call, self))

    def filter(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """The elements for which `predicate` is true."""
        return Dataset(lambda: filter(partial(_applied, predicate), self))

    def shuffle(
        self,
        buffer_size: int,
        seed: int | None = None,
        reshuffle_each_iteration: bool = True,
        name: str | None = None,
    ) -> Dataset:
        """The elements drawn at random from a buffer of `buffer_size`."""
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
        """Each `batch_size` elements, stacked along a new first dimension."""
        return Dataset(partial(self._batches, whole_number("batch_size", batch_size), bool(drop_remainder)))

    def _batches(self, size: int, drop_remainder: bool) -> Iterator[Any]:
        elements = iter(self)
        while True:
            piles, count = [], 0
            while rows := list(itertools.islice(elements, min(_PILE, size - count))):
                piles.append(_zipped(piled, rows))
                count += len(rows)
            if count < (size if drop_remainder else 1):
                return
            yield _zipped(joined_piles, piles)

    def prefetch(self, buffer_size: int | None, name: str | None = None) -> Dataset:
        """The same elements, made ahead on another thread."""
        ahead = 2 if buffer_size in (None, AUTOTUNE) else whole_number("buffer_size", buffer_size, minimum=0)
        return Dataset(lambda: made_ahead(iter(self), ahead))

    def take(self, count: int, name: str | None = None) -> Dataset:
        """The first `count` elements, or all for -1."""
        return Dataset(lambda: itertools.islice(self, _limit(count)))

    def skip(self, count: int, name: str | None = None) -> Dataset:
        """All but the first `count` elements, or none for -1."""
        return Dataset(lambda: () if count < 0 else itertools.islice(self, _limit(count), None))

    def repeat(self, count: int | None = None, name: str | None = None) -> Dataset:
        """`count` passes, or passes without end."""

        def passes() -> Iterator[Any]:
            for _ in itertools.islice(itertools.count(), _limit(count)):
                elements = iter(self)
                if not (first := list(itertools.islice(elements, 1))):
                    return
                yield from itertools.chain(first, elements)

        return Dataset(passes)

    def shard(self, num_shards: int, index: int, name: str | None = None) -> Dataset:
        """Every `num_shards`-th element, from number `index`."""
        step, start = whole_number("num_shards", num_shards), whole_number("index", index, minimum=0)
        if start >= step:
            raise ValueError(f"index must be below num_shards, {step}, not {start}")
        return Dataset(lambda: itertools.islice(self, start, None, step))

    def __getattr__(self, name: str) -> NoReturn:
        raise not_offered("TFRecordDataset", name, (each for each in vars(Dataset) if each[0] != "_"))


class TFRecordDataset(Dataset):
    """The records of files, as strings. With no `compression_type`, each file's is recognised.

    `num_parallel_reads` takes a record from each of so many files in turn. Every core is used without it.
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
        compression_name(self._compression)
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
        for payloads in self._payloads(paths, _NEIGHBOURS, threads):
            neighbours = Neighbours(payloads)
            for row in range(len(payloads)):
                record = np.array(payloads.get(row), object).view(Tensor)
                record.origin = neighbours, row  # type: ignore[attr-defined]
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


def _each_leaf(function: Callable[[Any], Any], element: Any) -> Any:
    if isinstance(element, Mapping):
        return {key: _each_leaf(function, item) for key, item in element.items()}
    if isinstance(element, tuple):
        return _like(element, (_each_leaf(function, item) for item in element))
    return function(element)


def _as_numpy(leaf: Any) -> Any:
    return leaf.numpy() if hasattr(leaf, "numpy") else leaf


def _as_tensors(result: Any) -> Any:
    if type(result) is dict and _LEAVES.issuperset(map(type, result.values())):
        return result
    return _each_leaf(lambda leaf: leaf if leaf is None or type(leaf) in _LEAVES else tensor(leaf), result)


def _zipped(join: Callable[[Sequence[Any]], Any], rows: Sequence[Any]) -> Any:
    """The structure that all `rows` have, with `join` of their leaves at each place."""
    first = rows[0]
    if isinstance(first, dict):
        if odd := next((row.keys() ^ first.keys() for row in rows if len(row) != len(first)), None):
            raise ValueError(f"elements cannot be batched, because only some have the key {min(odd)!r}")
        return {key: _zipped(join, [row[key] for row in rows]) for key in first}
    if isinstance(first, tuple):
        return _like(first, (_zipped(join, leaves) for leaves in zip(*rows, strict=True)))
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
    turns = deque(itertools.islice(waiting, cycle))
    while turns:
        if (record := next(turns[0], None)) is None:
            turns.popleft()
            turns.extend(itertools.islice(waiting, 1))
        else:
            turns.rotate(-1)
            yield record


def _parallel_map(call: Callable[[Any], Any], elements: Iterator[Any], threads: int) -> Iterator[Any]:
    quickest = _SECONDS_WORTH_A_THREAD
    for element in itertools.islice(elements, _TIMED_CALLS):
        start = time.perf_counter()
        result = call(element)
        quickest = min(quickest, time.perf_counter() - start)
        yield result
    rest = (element for element in elements)
    yield from (
        map(call, rest) if quickest < _SECONDS_WORTH_A_THREAD else map_ahead(call, rest, threads, threads)
    )
