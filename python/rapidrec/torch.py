"""Batches as PyTorch tensors, which share the memory that they were decoded into."""

import functools
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._columns import ArrayList, BytesArray, Masked, Ragged
from ._read.dataset import Dataset, plan_of
from ._read.loader import Loader, settings_of
from ._util.arguments import thread_count, whole_number
from ._util.extras import require

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch")

__all__ = ["MaskedTensors", "RaggedTensors", "TFRecordDataset", "loader"]


class RaggedTensors(NamedTuple):
    """A `Ragged` column: row `i` is `values[row_splits[i]:row_splits[i + 1]]`."""

    values: Any
    row_splits: torch.Tensor


class MaskedTensors(NamedTuple):
    """A `Masked` column: `values` has every row, and `present` says which are real."""

    values: Any
    present: torch.Tensor


def loader(dataset: Dataset, batch_size: int, *, pin_memory: bool = False, **batches_options: Any) -> Loader:
    """A `Loader` of tensor batches. It decodes on threads, so it needs no `DataLoader`.

    Args:
        dataset: The records.
        batch_size: Rows in this rank's batch.
        pin_memory: Whether to copy tensors to page-locked memory, if there is an accelerator.
        batches_options: As for `Dataset.batches`. `rank` and `world_size` default to those of
            `torch.distributed`. Transforms see NumPy columns.
    """
    pin_memory = pin_memory and torch.accelerator.is_available()
    return _tensor_loader(dataset.batches(batch_size, **_with_rank(batches_options)), pin_memory)


class TFRecordDataset(torch.utils.data.IterableDataset[Any]):
    """Tensor batches for a `DataLoader(..., batch_size=None)`. Its workers take the batches in turn.

    As with `DistributedSampler`, call `set_epoch` before each epoch to get a new order.

    Args:
        dataset: The records.
        batch_size: Rows in this rank's batch.
        batches_options: As for `loader`.
    """

    def __init__(self, dataset: Dataset, batch_size: int, **batches_options: Any) -> None:
        self._dataset, self._batch_size, self._options = dataset, batch_size, _with_rank(batches_options)
        self._batches()
        # The schema is inferred here once, instead of in every worker.
        plan_of(dataset).projection()
        # Shared, so that persistent workers see it change.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # type: ignore[no-untyped-call]

    def set_epoch(self, epoch: int) -> None:
        """Makes the following iterations this epoch."""
        self._epoch.fill_(whole_number("epoch", epoch, minimum=0))

    def __len__(self) -> int:
        return len(self._batches())

    def __iter__(self) -> Iterator[Any]:
        info = torch.utils.data.get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        batches = _tensor_loader(self._batches(), worker=worker, workers=workers)
        batches.set_epoch(int(self._epoch))
        return iter(batches)

    def _batches(self) -> Loader:
        return self._dataset.batches(self._batch_size, **self._options)


def _with_rank(options: dict[str, Any]) -> dict[str, Any]:
    distributed = torch.distributed
    if {"rank", "world_size"} & options.keys() or not (
        distributed.is_available() and distributed.is_initialized()
    ):
        return options
    return {"rank": distributed.get_rank(), "world_size": distributed.get_world_size()} | options


def _tensor_loader(batches: Loader, pin_memory: bool = False, worker: int = 0, workers: int = 1) -> Loader:
    """A loader like `batches` that gives tensors, for one of a rank's workers."""
    plan, options = settings_of(batches)
    # By default, the ranks on this machine and their workers divide its cores.
    processes = max(int(os.environ.get("LOCAL_WORLD_SIZE") or 1), 1) * workers
    threads = plan.budget.threads or max(thread_count(None) // processes, 1)
    plan = replace(
        plan,
        sharding=plan.sharding._replace(worker=worker, workers=workers),
        budget=plan.budget._replace(threads=threads),
    )
    convert = functools.partial(_as_tensors, pin=pin_memory)
    return Loader(plan, options._replace(convert=convert, convert_is_slow=pin_memory))


def _as_tensors(value: Any, pin: bool = False) -> Any:
    """Converts a batch, or whatever a transform made of one. Strings become lists."""
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OSUT":
            return value.tolist()
        if value.dtype.name == "bfloat16":
            return _as_tensors(value.view(np.int16), pin).view(torch.bfloat16)
        # A transform may return what PyTorch cannot share, such as a flipped view.
        is_shareable = value.flags.writeable and value.dtype.isnative and min(value.strides, default=0) >= 0
        value = torch.from_numpy(
            value if is_shareable else value.astype(value.dtype.newbyteorder("="), order="C")
        )
    if isinstance(value, torch.Tensor):
        return value.pin_memory() if pin else value
    if isinstance(value, dict):
        return {key: _as_tensors(item, pin) for key, item in value.items()}
    if isinstance(value, Ragged):
        return RaggedTensors(_as_tensors(value.values, pin), _as_tensors(value.row_splits, pin))
    if isinstance(value, Masked):
        return MaskedTensors(_as_tensors(value.values, pin), _as_tensors(value.present, pin))
    if isinstance(value, ArrayList):
        return [_as_tensors(array, pin) for array in value]
    if isinstance(value, list | tuple):
        items = [_as_tensors(item, pin) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value.tolist() if isinstance(value, BytesArray) else value
