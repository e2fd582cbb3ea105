"""The datasets that read files."""

import gzip
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._read import dataset as native_dataset
from .._read.plan import Batching
from .._read.reader import read_payloads
from .._util.arguments import compression_name, thread_count
from .._util.errors import Error
from ._dataset import AUTOTUNE, UNKNOWN_CARDINALITY, Dataset, OnError
from ._gfile import open_binary, path_of
from ._orders import interleaved
from ._origins import Record, RecordGroup
from ._tensor import Tensor, one_string, tensor

_GROUP_RECORDS = 256


def _paths(filenames: Any) -> list[str]:
    is_one = isinstance(filenames, str | bytes | os.PathLike) or getattr(filenames, "ndim", 1) == 0
    listed = [filenames] if is_one else filenames.ravel() if isinstance(filenames, np.ndarray) else filenames
    return list(map(path_of, listed))


def _compression(given: Any) -> str:
    name = "auto" if given is None else one_string(given, "compression_type").decode()
    # To TensorFlow, "ZSTD" means no compression, and "SNAPPY" is not Hadoop's format.
    if compression_name(name) in ("zstd", "snappy"):
        raise ValueError(f"compression must be 'GZIP', 'ZLIB', '' or None, not {name!r}")
    return name


def _cycle(num_parallel_reads: int | None) -> int:
    return thread_count(None if num_parallel_reads == AUTOTUNE else num_parallel_reads or 1)


class TFRecordDataset(Dataset):
    """The records of TFRecord files, as scalar string tensors.

    With no `compression_type`, the compression of each file is detected. `num_parallel_reads=n` interleaves
    `n` files, one record at a time. It is not needed for speed: without it, reading uses every core.
    """

    # Pickles may lack these.
    _count = UNKNOWN_CARDINALITY
    _source: Dataset | None = None
    """A dataset of the names, which may be shuffled anew for each pass. Otherwise they are in `_paths`."""

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: int | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
    ) -> None:
        self._source = filenames if isinstance(filenames, Dataset) else None
        self._paths = [] if self._source else _paths(filenames)
        self._compression, self._cycle = _compression(compression_type), _cycle(num_parallel_reads)

    def _iterate(self, on_error: OnError) -> Iterator[Any]:
        return self._records(on_error, None)

    def _iterate_among_others(self, on_error: OnError) -> Iterator[Any]:
        return self._records(on_error, 1)

    def _records(self, on_error: OnError, threads: int | None) -> Iterator[Tensor]:
        paths = map(path_of, self._source._iterate(on_error) if self._source else self._paths)
        if self._cycle == 1 and not (self._source or on_error):
            return self._records_of(list(paths), threads, None)
        threads = threads if self._cycle == 1 else 1
        return interleaved((self._records_of([path], threads, on_error) for path in paths), self._cycle, 1)

    def _groups(self, paths: list[str], size: int, threads: int | None) -> Iterator[RecordGroup]:
        if paths:
            files = native_dataset.Dataset(paths, compression=self._compression, threads=threads)
            plan = replace(native_dataset.plan_of(files), batching=Batching(size))
            start = plan.start
            for batch in read_payloads(plan):
                yield RecordGroup(plan, start, batch)
                start = batch.position

    def _records_of(self, paths: list[str], threads: int | None, on_error: OnError) -> Iterator[Tensor]:
        try:
            for group in self._groups(paths, _GROUP_RECORDS, threads):
                for row in range(len(payloads := group.payloads)):
                    record: Any = np.array(payloads.get(row), object).view(Tensor)
                    record.origin = Record(group, row)
                    yield record
        except (Error, OSError) as error:
            if on_error is None:
                raise
            on_error(error)

    def _batches(self, size: int, drop_remainder: bool, on_error: OnError) -> Iterator[Any]:
        if self._cycle > 1 or on_error or self._source:
            yield from super()._batches(size, drop_remainder, on_error)
            return
        for group in self._groups(self._paths, size, None):
            if len(payloads := group.payloads) == size or not drop_remainder:
                records: Any = np.fromiter(payloads.tolist(), object, len(payloads)).view(Tensor)
                records.origin = group
                yield records


# Pickles name the class in that module.
vars(sys.modules[Dataset.__module__])["TFRecordDataset"] = TFRecordDataset


class TextLineDataset(Dataset):
    """The lines of text files, as scalar string tensors. `compression_type` may be "GZIP"."""

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: int | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
    ) -> None:
        names = filenames if isinstance(filenames, Dataset) else Dataset.from_tensor_slices(_paths(filenames))
        cycle = _cycle(num_parallel_reads)
        if (compression := compression_name(_compression(compression_type))) == "zlib":
            raise ValueError("the compression of text must be 'GZIP', '' or None, not 'ZLIB'")

        def lines(path: Any) -> Iterator[Tensor]:
            with open_binary(path_of(path)) as file:
                for line in gzip.GzipFile(fileobj=file) if compression == "gzip" else file:
                    yield tensor(line.removesuffix(b"\n").replace(b"\r", b""))

        super().__init__(lambda on_error: interleaved(map(lines, names._iterate(on_error)), cycle, 1))
