"""Batches of a dataset, epoch after epoch."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _native
from .._columns import Batch
from .._schema.specs import Schema, media_in
from .._util.arguments import whole_number
from .._util.progress import progress_bar
from . import pickles
from .plan import ReadPlan
from .reader import read_batches
from .state import Fingerprint, restore_state, save_state

if TYPE_CHECKING:
    from .._write.sources import WriteSource

_MAX_TRANSFORM_THREADS = 8


class LoaderOptions(NamedTuple):
    """What a loader does with the batches that it reads. `Dataset.batches` documents most of these."""

    repeat: bool = False
    index_key: str | None = None
    transform: Callable[[Batch], Any] | None = None
    random_transform: Callable[[Any, np.random.Generator], Any] | None = None
    progress: bool = False
    convert: Callable[[Any], Any] | None = None
    """Applied last, to turn a batch into a framework's tensors."""
    convert_is_slow: bool = False
    """Whether `convert` runs on the transform threads, instead of the consumer's."""


class _Loaded(NamedTuple):
    """A batch, and where to resume after it."""

    data: Any
    rows: int
    epoch: int
    position: _native.Position


class Loader:
    """The batches of a `Dataset`, which `Dataset.batches` makes. Each iteration is the next epoch."""

    def __init__(self, plan: ReadPlan, options: LoaderOptions) -> None:
        self._plan, self._options = plan, options
        self._epoch, self._position = plan.epoch, plan.start
        # Identifies the iterator that updates the position. If there is one, the next starts a new epoch.
        self._iterator: object | None = None
        # The versions of the files that the latest pass started with.
        self._identities: Sequence[_native._Identity] | None = None
        self._fingerprint: Fingerprint | None = None

    def __getstate__(self) -> dict[str, Any]:
        return pickles.with_version(self.__dict__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(pickles.loader_attributes(state))
        self._options = LoaderOptions(*self._options)

    def __len__(self) -> int:
        """This rank's batches in one epoch. Calling it builds the index."""
        return self._plan.count_batches()

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        if self._iterator is not None:
            self._move_to(self._epoch + 1)
        self._iterator = object()
        return self._iterate(self._remaining_plan(), self._iterator)

    def set_epoch(self, epoch: int) -> None:
        """Makes the next iteration use this epoch. A state just loaded from that epoch stays in effect."""
        if whole_number("epoch", epoch, minimum=0) != self._epoch or self._iterator is not None:
            self._move_to(int(epoch))

    def state_dict(self) -> dict[str, Any]:
        """The position after the batches consumed so far, as a small dict that JSON can hold."""
        return save_state(self._remaining_plan(), self._digest())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iteration continue from `state`, which any rank may have saved."""
        restored = restore_state(self._plan, self._digest(), state)
        self._move_to(restored.epoch, restored.start)

    def __rapidrec_write__(self, given: Schema) -> WriteSource:
        from .._write.sources import WriteSource

        if self._options.transform or self._options.random_transform:
            return WriteSource(given, self, None)
        arrays = {key: spec for key, spec in self._plan.projection().schema.items() if media_in(spec)}
        return WriteSource(arrays | given, self, None)

    def _move_to(self, epoch: int, position: _native.Position | None = None) -> None:
        self._epoch, self._position, self._iterator = epoch, position or _native.Position(), None

    def _remaining_plan(self) -> ReadPlan:
        return replace(self._plan, epoch=self._epoch, start=self._position)

    def _digest(self) -> str:
        """The digest of the files that the current position refers to."""
        snapshot, cached = self._plan.files.snapshot(), self._fingerprint
        if self._iterator is not None and self._position.rows and self._identities != snapshot.identities:
            # The files were replaced during this pass. The position must not be applied to the new ones.
            return cached.digest if cached and cached.identities == self._identities else "gone"
        if cached is None or cached.identities != snapshot.identities:
            cached = self._fingerprint = Fingerprint.of(self._plan, snapshot)
        return cached.digest

    def _iterate(self, plan: ReadPlan, token: object) -> Iterator[Any]:
        options, batches = self._options, self._read(plan)
        if options.transform or options.random_transform or options.convert_is_slow:
            from .._util.prefetch import map_ahead

            threads = min(plan.budget.thread_count, _MAX_TRANSFORM_THREADS)
            ahead = threads if plan.budget.prefetch is None else plan.budget.prefetch
            batches = map_ahead(self._transform, batches, threads, ahead)
        convert = None if options.convert_is_slow else options.convert
        total = plan.count_rows_if_cheap() if options.progress and not options.repeat else None
        ranks = plan.sharding.world_size
        with (
            closing(batches),
            progress_bar(options.progress, total and total // ranks, plan.start.rows // ranks) as advance,
        ):
            for data, rows, epoch, position in batches:
                if self._iterator is token:
                    self._epoch, self._position = epoch, position
                advance(rows)
                yield convert(data) if convert else data
        if self._iterator is token:
            self._move_to(self._epoch + 1)

    def _read(self, plan: ReadPlan) -> Generator[_Loaded, None, None]:
        """The rest of the plan's epoch and, with `repeat`, all later epochs."""
        index_key = self._options.index_key
        while True:
            is_empty, snapshot = True, plan.files.snapshot()
            self._identities = snapshot.identities
            with closing(read_batches(plan, snapshot)) as batches:
                for batch in batches:
                    data, is_empty = batch.data, False
                    if index_key is not None:
                        if index_key in data:
                            raise ValueError(f"index_key {index_key!r} is already a feature: choose another")
                        data[index_key] = batch.row_ids
                    yield _Loaded(data, batch.rows, plan.epoch, batch.position)
            if not self._options.repeat or (is_empty and not plan.start.rows):
                return
            plan = replace(plan, epoch=plan.epoch + 1, start=_native.Position())

    def _transform(self, loaded: _Loaded) -> _Loaded:
        plan, options = self._plan, self._options
        data = options.transform(loaded.data) if options.transform else loaded.data
        if options.random_transform:
            number = max(-(-loaded.position.rows // plan.global_batch_size) - 1, 0)
            # Each number fills exactly two 32-bit words, so different numbers never give the same seed.
            words = np.array([plan.seed, loaded.epoch, plan.sharding.rank, number], dtype="<u8").view("<u4")
            data = options.random_transform(data, np.random.default_rng(words))
        if options.convert and options.convert_is_slow:
            data = options.convert(data)
        return loaded._replace(data=data)


def settings_of(loader: Loader) -> tuple[ReadPlan, LoaderOptions]:
    """The arguments from which an integration can make a loader like this one."""
    return loader._plan, loader._options
