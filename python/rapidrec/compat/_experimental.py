"""The older spellings of dataset methods, for `Dataset.apply`, and the options that have no effect."""

import enum
from collections.abc import Callable
from typing import Any

from ._dataset import Dataset
from ._files import TFRecordWriter
from ._tensor import DType

_Transformation = Callable[[Dataset], Dataset]


class Options:
    """Accepts any option. None has an effect."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        is_group = name in (
            "autotune",
            "threading",
            "experimental_threading",
            "experimental_distribute",
            "experimental_optimization",
        )
        return vars(self).setdefault(name, Options() if is_group else None)


class AutoShardPolicy(enum.IntEnum):
    """A value for `Options`, which has no effect."""

    OFF, AUTO, FILE, DATA, HINT = -1, 0, 1, 2, 3


class DatasetWriter:
    """Writes a dataset of scalar strings as one TFRecord file."""

    def __init__(self, filename: Any, compression_type: str | None = None) -> None:
        self._filename, self._compression = filename, compression_type

    def write(self, dataset: Dataset) -> None:
        """Replaces the file with the elements of `dataset`."""
        with TFRecordWriter(self._filename, self._compression) as writer:
            for record in dataset:
                writer.write(record)


def cardinality(dataset: Dataset) -> Any:
    """`dataset.cardinality()`."""
    return dataset.cardinality()


def make_one_shot_iterator(dataset: Dataset) -> Any:
    """`iter(dataset)`."""
    return iter(dataset)


def ignore_errors(log_warning: bool = False) -> _Transformation:
    """`Dataset.ignore_errors`."""
    return lambda dataset: dataset.ignore_errors(log_warning)


def unbatch() -> _Transformation:
    """`Dataset.unbatch`."""
    return Dataset.unbatch


def enumerate_dataset(start: int = 0) -> _Transformation:
    """`Dataset.enumerate`."""
    return lambda dataset: dataset.enumerate(start)


def dense_to_ragged_batch(
    batch_size: int, drop_remainder: bool = False, row_splits_dtype: Any = DType.int64
) -> _Transformation:
    """`Dataset.ragged_batch`."""
    return lambda dataset: dataset.ragged_batch(batch_size, drop_remainder, row_splits_dtype)


def batch_and_drop_remainder(batch_size: int) -> _Transformation:
    """`Dataset.batch`, with `drop_remainder`."""
    return lambda dataset: dataset.batch(batch_size, True)


def shuffle_and_repeat(
    buffer_size: int, count: int | None = None, seed: int | None = None
) -> _Transformation:
    """`Dataset.shuffle`, and then `Dataset.repeat`."""
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def map_and_batch(
    map_func: Callable[..., Any],
    batch_size: int,
    num_parallel_batches: int | None = None,
    drop_remainder: bool = False,
    num_parallel_calls: int | None = None,
) -> _Transformation:
    """`Dataset.map`, and then `Dataset.batch`."""
    return lambda dataset: dataset.map(map_func, num_parallel_calls).batch(batch_size, drop_remainder)


def parallel_interleave(
    map_func: Callable[..., Dataset],
    cycle_length: int,
    block_length: int = 1,
    sloppy: bool = False,
    buffer_output_elements: int | None = None,
    prefetch_input_elements: int | None = None,
) -> _Transformation:
    """`Dataset.interleave`."""
    return lambda dataset: dataset.interleave(map_func, cycle_length, block_length)
