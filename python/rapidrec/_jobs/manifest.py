"""Stores the manifest and progress of a `map_files` job, in a hidden folder beside its destination.

`job.json` is the manifest. It holds the version, the job's arguments and each task's file ranges, and at the
end the outputs too. `work/done/N.json` lists the files of task N, and is written when they are complete.
Its checksum also covers the task's ranges and the sizes of those files.
"""

import itertools
import json
import os
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .._storage.locks import try_lock
from .._storage.shards import is_shard_set
from .._storage.snapshots import END_OF_FILE
from .._storage.target import LocalTarget, Target
from .._util.errors import CorruptRecordError, Error
from .._util.json_forms import has_form
from .parts import Part, hidden_folder

_VERSION = 1
_INPUTS, _PLAN, _OUTPUTS = [(str, int, int)], [[(int, int, int, int)]], {str: int}


def _covers_files(tasks: list[list[list[int]]], files: int) -> bool:
    """Whether the ranges cover each file once and in order. Any other plan would lose or repeat records."""
    position = (0, 0)
    for file, start, _, end in itertools.chain(*tasks):
        if (file, start) != position or end < start:
            return False
        position = (file + 1, 0) if end == END_OF_FILE else (file, end)
    return all(tasks) and position == (files, 0)


class ManifestStore:
    def __init__(self, target: Target) -> None:
        self._target, self._folder = target, hidden_folder(target, "job")
        self.work = f"{self._folder}/work"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Stops a second job from writing to a local destination. Object stores have no locks."""
        if not isinstance(self._target, LocalTarget):
            yield
            return
        os.makedirs(folder := self._target.sibling(self._folder).path, exist_ok=True)
        with open(os.path.join(folder, "lock"), "wb") as lock:
            if try_lock(lock.fileno(), wait=False) is False:
                raise Error(f"another job is writing {self._target.path}. Wait for it.", self._target.path)
            yield

    def load(self) -> dict[str, Any] | None:
        if "job.json" not in self._target.sizes(self._folder):
            return None
        manifest: Any = None
        with suppress(ValueError, RecursionError):
            manifest = json.loads(self._target.load([f"{self._folder}/job.json"])[0])
        match manifest:
            case {"version": int(version)} if version > _VERSION:
                raise Error(
                    f"the job for {self._target.path} needs a newer rapidrec. Upgrade it.", self._target.path
                )
            case {"version": 1, "job": str(), "request": {"inputs": inputs}, "plan": tasks}:
                parts = [inputs, tasks, manifest.get("outputs", {})]
                if (
                    has_form(parts, (_INPUTS, _PLAN, _OUTPUTS))
                    and _covers_files(tasks, len(inputs))
                    and ("outputs" not in manifest or is_shard_set(manifest["outputs"]))
                ):
                    return dict(manifest)
        raise self.damage()

    def damage(self) -> Error:
        path = self._target.sibling(f"{self._folder}/job.json").path
        return Error(f"{path} is damaged. To start the job again, pass overwrite=True without resume.", path)

    def save(self, manifest: dict[str, Any]) -> None:
        self._target.save(f"{self._folder}/job.json", json.dumps({"version": _VERSION} | manifest).encode())

    def mark_done(self, manifest: dict[str, Any], task: int, part: Part) -> None:
        checksum = self._checksum(manifest["plan"][task], part)
        marker = {"job": manifest["job"], **part._asdict(), "checksum": checksum}
        self._target.save(f"{self.work}/done/{task}.json", json.dumps(marker).encode())

    def done(self, manifest: dict[str, Any], count_records: Callable[[list[str]], int]) -> dict[int, Part]:
        """The part of each finished task, by task number. One with a damaged marker or file is left out.

        A marker of version 1 may have no checksum. `count_records` then reads its files.
        """

        def is_intact(task: int, part: Part, checksum: int | None) -> bool:
            if checksum is not None:
                return checksum == self._checksum(manifest["plan"][task], part)
            names = [f"{self.work}/{name}" for name in part.files]
            return None not in self._sizes(part) and count_records(names) == part.rows

        present = self._target.sizes(f"{self.work}/done")
        marked = [task for task in range(len(manifest["plan"])) if f"{task}.json" in present]
        texts = self._target.load([f"{self.work}/done/{task}.json" for task in marked])
        form, parts = {"job": manifest["job"], "files": [str], "rows": int, "kinds": {str: str}}, {}
        for task, text in zip(marked, texts, strict=True):
            with suppress(ValueError, RecursionError, CorruptRecordError):
                marker = json.loads(text)
                if has_form(marker, form) or has_form(marker, form | {"checksum": int}):
                    part = Part(marker["files"], marker["rows"], marker["kinds"])
                    if part.has_files_in_order() and is_intact(task, part, marker.get("checksum")):
                        parts[task] = part
        uses = Counter(part.files[0] for part in parts.values())
        return {task: part for task, part in parts.items() if uses[part.files[0]] == 1}

    def _sizes(self, part: Part) -> list[int | None]:
        present = self._target.sizes(f"{self.work}/{os.path.dirname(part.files[0])}")
        return [present.get(os.path.basename(name)) for name in part.files]

    def _checksum(self, ranges: list[list[int]], part: Part) -> int:
        return zlib.crc32(json.dumps([ranges, part, self._sizes(part)]).encode())

    def clear_work(self) -> None:
        self._target.clear(self.work)
