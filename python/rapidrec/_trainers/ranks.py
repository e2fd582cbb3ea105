"""Takes a loader's rank and world size from `torch.distributed`, at the time when they are needed."""

import os
from dataclasses import replace
from typing import Any

import torch

from .._read.plan import ReadPlan, Sharding
from .._util.arguments import thread_count
from .._util.errors import caller_frames, warn
from .._util.shared import SharedValues

_ACCELERATE_SHARDERS = ("DataLoaderDispatcher", "IterableDatasetShard")
_ACCELERATE_REMEDY = (
    "Use rapidrec.torch.loader(dataset, batch_size) instead, and do not pass it to accelerator.prepare: it "
    "gives each rank its own rows. To let Accelerate do the sharding, pass world_size=1."
)


class RankResolver:
    """Fills in a plan's sharding and threads.

    Trainers start the process group after the user's code has made the loaders, so it is looked up on every
    use. A spawned DataLoader worker has no process group, so pickling records what this process knows.
    """

    def __init__(self, batches_options: dict[str, Any]) -> None:
        self._follows_group = not {"rank", "world_size"} & batches_options.keys()
        self._remainder = batches_options.get("remainder")
        self._known_ranks = _ranks_of_group()
        self._was_made_before_group = self._known_ranks is None
        self._is_under_accelerate = False
        # Shared, because DataLoader starts new workers for each epoch.
        self._warned = SharedValues(of_late_group=False, of_accelerate=False)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {
            "_known_ranks": _ranks_of_group() or self._known_ranks,
            "_is_under_accelerate": self._is_under_accelerate or _is_called_by_accelerate(),
        }

    def __call__(self, plan: ReadPlan) -> ReadPlan:
        worker, workers = current_worker() or (0, 1)
        sharding = self._sharding(plan.sharding)._replace(worker=worker, workers=workers)
        # By default, the ranks on this machine and their workers divide its cores.
        processes = max(int(os.environ.get("LOCAL_WORLD_SIZE") or 1), 1) * workers
        threads = plan.budget.threads or max(thread_count(None) // processes, 1)
        return replace(plan, sharding=sharding, budget=plan.budget._replace(threads=threads))

    def _sharding(self, given: Sharding) -> Sharding:
        ranks = (_ranks_of_group() or self._known_ranks) if self._follows_group else None
        rank, world_size = ranks or (given.rank, given.world_size)
        if world_size > 1 and (self._is_under_accelerate or _is_called_by_accelerate()):
            effect = (
                "rapidrec therefore reads every row, as if there were one rank. Accelerate repeats rows to "
                "fill the last batch, and cannot split ragged columns."
                if self._follows_group
                else f"With world_size={world_size} they are sharded twice, and most rows are never seen."
            )
            message = f"Accelerate shards the batches of this dataset itself. {effect} {_ACCELERATE_REMEDY}"
            self._warn_once("of_accelerate", message)
            return given
        if ranks is None or world_size == 1:
            return given
        if self._remainder is None:
            raise ValueError(
                f"torch.distributed has {world_size} ranks, so remainder must be 'drop' or 'pad', which give "
                "every rank the same number of full batches, or 'keep', which gives each record exactly "
                "once. Pass it where the loader is made. If each rank has its own files, pass world_size=1."
            )
        if self._was_made_before_group:
            self._warn_once(
                "of_late_group",
                f"torch.distributed started after this loader was made, so its rows are now divided among "
                f"{world_size} ranks. That is usually right. If each rank already has its own files, pass "
                "world_size=1, or most of their rows will be skipped.",
            )
        return Sharding.of_arguments(rank, world_size, self._remainder)

    def _warn_once(self, reason: str, message: str) -> None:
        worker = current_worker()
        if worker is None:
            self._warned.detach()
        if not self._warned[reason] and (worker is None or worker[0] == 0):
            self._warned[reason] = True
            warn(message)


def current_worker() -> tuple[int, int] | None:
    """The id of this DataLoader worker and the number of workers, or None outside a worker."""
    info = torch.utils.data.get_worker_info()
    return None if info is None else (info.id, info.num_workers)


def _ranks_of_group() -> tuple[int, int] | None:
    distributed = torch.distributed
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def _is_called_by_accelerate() -> bool:
    """Accelerate does not tell a dataset that it shards it, so the call stack is the only sign of that."""
    return any(
        type(frame.f_locals.get("self")).__name__ in _ACCELERATE_SHARDERS
        for frame in caller_frames()
        if frame.f_globals.get("__name__") == "accelerate.data_loader"
    )
