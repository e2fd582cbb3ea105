"""Stores the manifest and progress of a `map_files` job, in a hidden folder beside its destination.

`job.json` is the manifest. It holds the version, the job's arguments and each task's file ranges, and at the
end the outputs too. `work/done/N.json` lists the files of task N, and is written when they are complete.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._storage.staging import try_lock
from .._storage.target import LocalTarget, Target
from .._util.errors import Error
from .parts import Part, hidden_folder

_VERSION = 1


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
        manifest: dict[str, Any] = json.loads(self._target.load([f"{self._folder}/job.json"])[0])
        if manifest.get("version") != _VERSION:
            raise Error(
                f"the job for {self._target.path} needs a newer rapidrec. Upgrade it.", self._target.path
            )
        return manifest

    def save(self, manifest: dict[str, Any]) -> None:
        self._target.save(f"{self._folder}/job.json", json.dumps({"version": _VERSION} | manifest).encode())

    def mark_done(self, job: str, task: int, part: Part) -> None:
        self._target.save(f"{self.work}/done/{task}.json", json.dumps({"job": job} | part._asdict()).encode())

    def done(self, job: str) -> dict[int, Part]:
        """The part of each finished task whose files still exist, by task number."""
        names = [name for name in self._target.sizes(f"{self.work}/done") if name.endswith(".json")]
        markers = map(json.loads, self._target.load([f"{self.work}/done/{name}" for name in names]))
        parts = {
            int(name.removesuffix(".json")): Part(**marker)
            for name, marker in zip(names, markers, strict=True)
            if marker.pop("job") == job
        }
        return {task: part for task, part in parts.items() if self._has_files(part)}

    def _has_files(self, part: Part) -> bool:
        present = self._target.sizes(f"{self.work}/{os.path.dirname(part.files[0])}")
        return all(os.path.basename(name) in present for name in part.files)

    def clear_work(self) -> None:
        self._target.clear(self.work)
