"""Stores the manifest and progress of a `map_files` job, in a hidden folder beside its destination.

`job.json` is the manifest. It holds the version, the job's arguments and each task's file ranges, and at the
end the outputs too. `work/done/N.json` lists the files of task N, and is written when they are complete.
"""

import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .._storage.locks import try_lock
from .._storage.snapshots import END_OF_FILE
from .._storage.target import LocalTarget, Target
from .._util.errors import Error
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
                if has_form(parts, (_INPUTS, _PLAN, _OUTPUTS)) and _covers_files(tasks, len(inputs)):
                    return dict(manifest)
        raise self.damage()

    def damage(self) -> Error:
        path = self._target.sibling(f"{self._folder}/job.json").path
        return Error(f"{path} is damaged. To start the job again, pass overwrite=True without resume.", path)

    def save(self, manifest: dict[str, Any]) -> None:
        self._target.save(f"{self._folder}/job.json", json.dumps({"version": _VERSION} | manifest).encode())

    def mark_done(self, job: str, task: int, part: Part) -> None:
        self._target.save(f"{self.work}/done/{task}.json", json.dumps({"job": job} | part._asdict()).encode())

    def done(self, job: str) -> dict[int, Part]:
        """The part of each finished task whose files still exist, by task number."""
        names = [name for name in self._target.sizes(f"{self.work}/done") if name.endswith(".json")]
        markers = self._target.load([f"{self.work}/done/{name}" for name in names])
        parts = {}
        for name, marker in zip(names, markers, strict=True):
            # The task of a damaged marker runs again.
            with suppress(ValueError, RecursionError):
                match json.loads(marker):
                    case {"files": [str(), *_] as files, "rows": int(rows), "kinds": dict(kinds), "job": id}:
                        if id == job and len(set(map(str, files))) == len(files):
                            parts[int(name.removesuffix(".json"))] = Part(list(map(str, files)), rows, kinds)
        return {task: part for task, part in parts.items() if self._has_files(part)}

    def _has_files(self, part: Part) -> bool:
        present = self._target.sizes(f"{self.work}/{os.path.dirname(part.files[0])}")
        return all(os.path.basename(name) in present for name in part.files)

    def clear_work(self) -> None:
        self._target.clear(self.work)
