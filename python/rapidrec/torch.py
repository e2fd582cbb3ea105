"""Batches as PyTorch tensors, which share the memory that they were decoded into. Needs the `torch` extra."""

import functools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ._read.dataset import Dataset, plan_of
from ._read.epochs import differs_by_epoch
from ._read.loader import Loader, derive_loader, options_of, resolved_plan
from ._read.plan import Blocks
from ._util.arguments import whole_number
from ._util.errors import Error, warn
from ._util.extras import require
from ._util.shared import SharedValues

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch")

from ._trainers.ranks import RankResolver, current_worker
from ._trainers.tensors import MaskedTensors, RaggedTensors, as_tensors

__all__ = ["MaskedTensors", "RaggedTensors", "TFRecordDataset", "loader"]

# Pickles name these in this module.
MaskedTensors.__module__ = RaggedTensors.__module__ = __name__
_as_tensors = as_tensors

_WORKER_STATE_REMEDY = "Use torchdata's StatefulDataLoader and its state, or rapidrec.torch.loader."


def loader(dataset: Dataset, batch_size: int, *, pin_memory: bool = False, **batches_options: Any) -> Loader:
    """A `Loader` of tensor batches. It decodes on threads, so it needs no `DataLoader`.

    Args:
        dataset: The records.
        batch_size: Rows in this rank's batch.
        pin_memory: Whether to copy tensors to page-locked memory, if there is an accelerator.
        batches_options: As for `Dataset.batches`. Transforms see NumPy columns. `rank` and `world_size`
            default to those of `torch.distributed`, which may be started after this call. If each rank has
            its own files, pass `world_size=1`.
    """
    batches = dataset.batches(batch_size, **batches_options)
    pin_memory = pin_memory and torch.accelerator.is_available()
    options = options_of(batches)._replace(
        convert=functools.partial(as_tensors, pin=pin_memory),
        convert_is_slow=pin_memory,
        resolve_plan=RankResolver(batches_options),
    )
    tensors = derive_loader(batches, options)
    # If the process group exists already, arguments that do not suit it are reported now.
    resolved_plan(tensors)
    return tensors


class TFRecordDataset(torch.utils.data.IterableDataset[Any]):
    """Tensor batches for a `DataLoader(..., batch_size=None)`. Its workers take the batches in turn.

    As with `DistributedSampler`, call `set_epoch` before each epoch to get a new order.

    Args:
        dataset: The records.
        batch_size: Rows in this rank's batch.
        batches_options: As for `loader`.
    """

    def __init__(self, dataset: Dataset, batch_size: int, **batches_options: Any) -> None:
        self._template = loader(dataset, batch_size, **batches_options)
        # The schema is inferred here once, instead of in every worker.
        plan_of(dataset).projection()
        plan = resolved_plan(self._template)
        for files in plan.file_sets() if isinstance(plan.order, Blocks) else ():
            # So is the index: forked workers inherit it, and others find it in the cache.
            files.index(files.snapshot(), plan.budget.threads, "blocks")
        self._is_random = differs_by_epoch(plan, options_of(self._template))
        self._shared = SharedValues(
            epoch=0,
            seed=plan.seed,
            epoch_was_set=False,
            passes_of_epoch=0,
            has_warned=False,
            workers_read_last=False,
            main_has_state=False,
        )
        # The loader of this process's latest iteration, and one that a loaded state is waiting in.
        self._latest: Loader | None = None
        self._restored: Loader | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = dict(state)
        if "_template" not in attributes:
            # Version 1 of the pickles stored the arguments, and the epoch as a tensor.
            dataset, batch_size, options = map(attributes.pop, ("_dataset", "_batch_size", "_options"))
            TFRecordDataset.__init__(self, dataset, batch_size, **options)
            TFRecordDataset.set_epoch(self, int(attributes.pop("_epoch")))
        self.__dict__.update(attributes)

    def set_epoch(self, epoch: int) -> None:
        """Makes the following iterations use this epoch. A state just loaded from it stays in effect."""
        shared, epoch = self._shared, whole_number("epoch", epoch, minimum=0)
        shared.detach()
        shared["epoch"], shared["epoch_was_set"], shared["passes_of_epoch"] = epoch, True, 0
        shared["workers_read_last"], self._latest = False, None
        if self._restored is not None and self._restored.state_dict()["epoch"] != epoch:
            self._restored, shared["main_has_state"] = None, False

    def __len__(self) -> int:
        """This rank's batches in one epoch."""
        return len(self._template)

    def __iter__(self) -> Iterator[Any]:
        shared, is_worker = self._shared, current_worker() is not None
        if not is_worker:
            shared.detach()
            shared["main_has_state"] = False
        elif shared["main_has_state"]:
            raise Error(
                "a state was loaded into this TFRecordDataset in the main process, but DataLoader workers "
                f"read the rows. {_WORKER_STATE_REMEDY}"
            )
        shared["workers_read_last"] = is_worker
        # The state is taken now, because StatefulDataLoader discards the iterator of a finished epoch unused.
        restored, self._restored = self._restored, None
        self._latest = restored or self._new_loader()
        return iter(restored) if restored else self._start_epoch(self._latest)

    def state_dict(self) -> dict[str, Any]:
        """The position of this process's latest iteration. `StatefulDataLoader` calls this in each worker."""
        worker = current_worker()
        if worker is None and self._shared["workers_read_last"]:
            raise Error(
                "the position of this TFRecordDataset is in the DataLoader workers that read it, and not in "
                f"the main process. {_WORKER_STATE_REMEDY}"
            )
        state = (self._restored or self._latest or self._new_loader()).state_dict()
        return state | {"worker": list(worker or (0, 1))}

    def load_state_dict(self, state: Mapping[str, Any], *, strict: bool = True) -> None:
        """Makes the next iteration continue from `state`, which the worker of the same id must have saved.

        Args:
            state: What `state_dict` returned.
            strict: As for `Loader.load_state_dict`. It needs a DataLoader without workers.
        """
        restored, shared, worker = self._new_loader(), self._shared, current_worker()
        ours = list(worker or (0, 1))
        restored.load_state_dict(state, strict=strict or ours[1] > 1)
        if (theirs := list(state.get("worker", (0, 1)))) != ours:
            raise ValueError(
                f"the state was saved by worker {theirs[0]} of {theirs[1]}, not {ours[0]} of {ours[1]}. "
                "Resume with the same num_workers."
            )
        if (origin := resolved_plan(restored).mix_origin) and worker is not None:
            raise ValueError(
                "DataLoader workers cannot continue a mix whose weights have changed. "
                "Use rapidrec.torch.loader."
            )
        if worker is None:
            shared.detach()
            shared["main_has_state"], shared["workers_read_last"] = True, False
            self._template = derive_loader(self._template, options_of(self._template), mix_origin=origin)
        # Later epochs must use the state's seed too, and they may run in new workers.
        self._restored, shared["seed"] = restored, state["seed"]
        if not shared["epoch_was_set"]:
            shared["epoch"] = state["epoch"]

    def _new_loader(self) -> Loader:
        options = options_of(self._template)._replace(stays_at_end=True)
        batches = derive_loader(self._template, options, seed=self._shared["seed"])
        batches.set_epoch(self._shared["epoch"])
        return batches

    def _start_epoch(self, batches: Loader) -> Iterator[Any]:
        shared, worker = self._shared, current_worker()
        # The epoch is read again, because Lightning makes its first iterator before any hook can set it.
        batches.set_epoch(shared["epoch"])
        if worker is None or worker[0] == 0:
            shared["passes_of_epoch"] += 1
            if self._is_random and shared["passes_of_epoch"] > 1 and not shared["has_warned"]:
                shared["has_warned"] = True
                warn(
                    "this TFRecordDataset repeats the order and the random draws of its last iteration. Call "
                    "its set_epoch(epoch) before each epoch. Lightning does not do that, so give Lightning a "
                    "rapidrec.torch.loader instead of a DataLoader."
                )
        yield from batches
