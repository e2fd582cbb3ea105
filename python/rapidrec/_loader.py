"""Batches of a data set, epoch after epoch."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._arguments import whole_number
from ._columns import Batch
from ._passes import Cursor, Pass
from ._progress import progress_bar

if TYPE_CHECKING:
    from ._dataset import Dataset

_STATE_VERSION = 1
_MOST_TRANSFORM_THREADS = 8


class _Place(NamedTuple):
    """How far an epoch has got, for all ranks together."""

    epoch: int
    position: int = 0
    cursor: Cursor | None = None


class _Step(NamedTuple):
    batch: Any
    rows: int
    after: _Place


class Loader:
    """The batches of a `Dataset`, which `Dataset.batches` makes. Each iteration is the next epoch."""

    def __init__(
        self,
        dataset: Dataset,
        wanted: Pass,
        *,
        seed: int,
        repeat: bool,
        index_key: str | None,
        transform: Callable[[Batch], Any] | None,
        random_transform: Callable[[Any, np.random.Generator], Any] | None,
        progress: bool,
    ) -> None:
        self._dataset, self._wanted, self._seed, self._repeat = dataset, wanted, seed, repeat
        self._index_key, self._progress = index_key, progress
        self._transform, self._random_transform = transform, random_transform
        # What an integration does to each batch last of all, and whether that needs a thread.
        self._finish: Callable[[Any], Any] | None = None
        self._finish_is_slow = False
        self._place = _Place(0)
        # Stands for the iterator that `_place` follows. If there is one, the next starts a new epoch.
        self._current: object | None = None
        # Which versions of the files the latest pass began with.
        self._identities: object = None
        self._fingerprint: tuple[object, str] | None = None

    def __len__(self) -> int:
        """This rank's batches in one epoch. Asking builds the index."""
        wanted = self._wanted
        steps, left = divmod(len(self._dataset), self._global_batch_size)
        if wanted.remainder == "keep":
            # The last records are shared evenly, which may leave a rank without any.
            return steps + (
                -left * (wanted.rank + 1) // wanted.world_size < -left * wanted.rank // wanted.world_size
            )
        return steps + (wanted.remainder == "pad" and left > 0)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        if self._current is not None:
            self._place = _Place(self._place.epoch + 1)
        self._current = object()
        return self._iterate(self._place, self._current)

    def set_epoch(self, epoch: int) -> None:
        """Makes the next iteration this epoch. If a state in that epoch was just loaded, it still holds."""
        if whole_number("epoch", epoch, least=0) != self._place.epoch or self._current is not None:
            self._place, self._current = _Place(int(epoch)), None

    def state_dict(self) -> dict[str, Any]:
        """Where the loader stands, counting only batches that were consumed. It is small and JSON-safe."""
        epoch, position, cursor = self._place
        place = {"epoch": epoch, "batches": self._steps_to(position), "records": position}
        return {"version": _STATE_VERSION, **place, "cursor": cursor and list(cursor), **self._settings()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iteration go on from `state`, which any rank may have saved."""
        if not isinstance(state, Mapping) or "version" not in state:
            raise ValueError("this is not what Loader.state_dict returns")
        if state["version"] != _STATE_VERSION:
            raise ValueError(f"the state has version {state['version']!r}, which needs a newer rapidrec")
        for name, ours in self._settings().items():
            if state.get(name) != ours:
                differences = (
                    "other files or rows" if name == "data" else f"{name}={state.get(name)}, not {ours}"
                )
                raise ValueError(f"the state was saved with {differences}, so it cannot be resumed here")
        epoch, position = (whole_number(name, state.get(name), least=0) for name in ("epoch", "records"))
        cursor = None
        if state.get("cursor"):
            file, offset, record = (whole_number("cursor", part, least=0) for part in state["cursor"])
            cursor = (file, offset, record)
        self._place, self._current = _Place(epoch, position, cursor), None

    @property
    def _global_batch_size(self) -> int:
        return (self._wanted.batch_size or 1) * self._wanted.world_size

    def _steps_to(self, position: int) -> int:
        return -(-position // self._global_batch_size)

    def _settings(self) -> dict[str, Any]:
        """All that decides which records a position stands for."""
        shuffle = self._wanted.shuffle
        return {
            "data": self._data_fingerprint(),
            "global_batch_size": self._global_batch_size,
            "seed": self._seed,
            "shuffle": shuffle,
            "shuffle_buffer": self._wanted.shuffle_buffer,
            # In file order, a position reached without skipping lies before any damage, so it still holds.
            "on_corrupt": "skip" if shuffle and self._dataset._files.skips else None,
        }

    def _data_fingerprint(self) -> str:
        """Names, sizes, and first and last bytes: what stays the same when a data set is moved or copied."""
        import hashlib

        files, selection = self._dataset._files.snapshot(), self._dataset._records
        if self._current is not None and self._place.position and self._identities != files.identities:
            # The position is in files that are gone, so it must not be applied to those that replaced them.
            return (
                self._fingerprint[1]
                if self._fingerprint and self._fingerprint[0] == self._identities
                else "gone"
            )
        if self._fingerprint is None or self._fingerprint[0] != files.identities:
            digest = hashlib.sha256(b"" if selection is None else b"rows" + selection.tobytes())
            for path, size, ends in zip(self._dataset.files, files.sizes, files.marks(), strict=True):
                digest.update(os.fsencode(f"{os.path.basename(path)}\0{size}\0{ends}\0"))
            self._fingerprint = (files.identities, digest.hexdigest()[:32])
        return self._fingerprint[1]

    def _iterate(self, start: _Place, token: object) -> Iterator[Any]:
        steps = self._steps(start)
        if self._transform or self._random_transform or self._finish_is_slow:
            from ._transforms import map_ahead

            threads = min(self._dataset._thread_count(), _MOST_TRANSFORM_THREADS)
            ahead = threads if self._wanted.prefetch is None else self._wanted.prefetch
            steps = map_ahead(self._transformed, steps, threads, ahead)
        finish = None if self._finish_is_slow else self._finish
        total = self._dataset._known_length() if self._progress and not self._repeat else None
        world_size = self._wanted.world_size
        with (
            closing(steps),
            progress_bar(
                self._progress, total and total // world_size, start.position // world_size
            ) as advance,
        ):
            for batch, rows, after in steps:
                if self._current is token:
                    self._place = after
                advance(rows)
                yield finish(batch) if finish else batch
        if self._current is token:
            self._place, self._current = _Place(self._place.epoch + 1), None

    def _steps(self, start: _Place) -> Generator[_Step, None, None]:
        while True:
            wanted = self._wanted._replace(seed=self._seed, **start._asdict())
            is_empty, files = True, self._dataset._files.snapshot()
            self._identities, deliveries = files.identities, self._dataset._decoded(wanted, files=files)
            with closing(deliveries):
                for rows, batch, numbers, position, cursor in deliveries:
                    if self._index_key is not None:
                        if self._index_key in batch:
                            raise ValueError(
                                f"index_key {self._index_key!r} is already a feature: choose another"
                            )
                        batch[self._index_key] = numbers
                    is_empty = False
                    yield _Step(batch, rows, _Place(start.epoch, position, cursor))
            if not self._repeat or (is_empty and not start.position):
                return
            start = _Place(start.epoch + 1)

    def _transformed(self, step: _Step) -> _Step:
        batch = self._transform(step.batch) if self._transform else step.batch
        if self._random_transform:
            number = max(self._steps_to(step.after.position) - 1, 0)
            # Two words for each part, so that no two lists of parts run together.
            parts = np.array([self._seed, step.after.epoch, self._wanted.rank, number], dtype="<u8").view(
                "<u4"
            )
            batch = self._random_transform(batch, np.random.default_rng(parts))
        return step._replace(batch=self._finish(batch) if self._finish and self._finish_is_slow else batch)


def checked_pass(
    batch_size: int,
    shuffle: bool,
    shuffle_buffer: int | None,
    rank: int,
    world_size: int,
    remainder: str | None,
    prefetch: int | None,
) -> Pass:
    """The arguments of `Dataset.batches` that the native reader takes. Threads are settled for each pass."""
    world_size, batch_size = whole_number("world_size", world_size), whole_number("batch_size", batch_size)
    if whole_number("rank", rank, least=0) >= world_size:
        raise ValueError(f"rank must be below world_size, {world_size}, not {rank}")
    whole_number("batch_size * world_size", batch_size * world_size)
    if remainder not in ("keep", "drop", "pad") and (remainder is not None or world_size > 1):
        raise ValueError(
            f"remainder must be 'drop' or 'pad', which give every rank the same number of full batches, "
            f"or 'keep', which gives each record exactly once; not {remainder!r}"
        )
    if remainder == "pad" and batch_size > 1 << 24:
        raise ValueError(f"with remainder='pad', batch_size must be at most 2**24, not {batch_size}")
    buffer = None if shuffle_buffer is None else whole_number("shuffle_buffer", shuffle_buffer)
    return Pass(
        threads=0,
        batch_size=batch_size,
        shuffle=bool(shuffle or buffer),
        shuffle_buffer=buffer,
        rank=int(rank),
        world_size=world_size,
        remainder=remainder or "keep",
        prefetch=None if prefetch is None else whole_number("prefetch", prefetch, least=0),
    )
