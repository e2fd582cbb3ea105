"""Integers that a process shares with the workers that it starts."""

from __future__ import annotations

import os
import weakref
from multiprocessing.context import get_spawning_popen
from multiprocessing.sharedctypes import RawArray
from typing import Any


class SharedValues:
    """Named int64 values in shared memory, so that persistent DataLoader workers see them change.

    A child process shares them, whether it was forked or spawned. Any other pickle or copy has its own.

    Ranks that were started from one parent must not share them, because one rank may be an epoch ahead of
    another. So a process calls `detach` before it starts children of its own, and before it sets an epoch.
    """

    def __init__(self, **values: int) -> None:
        self.__setstate__({"names": list(values), "values": list(values.values())})

    def __getstate__(self) -> dict[str, Any]:
        if get_spawning_popen() is None:
            return {"names": self._names, "values": self._array[:]}
        self.detach()
        return {"names": self._names, "array": self._array, "owner": self._owner}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._names: list[str] = state["names"]
        self._array: Any = state["array"] if "array" in state else RawArray("q", state["values"])
        self._owner: int = state.get("owner", os.getpid())
        _live.add(self)

    def __getitem__(self, name: str) -> int:
        value: int = self._array[self._names.index(name)]
        return value

    def __setitem__(self, name: str, value: int) -> None:
        self._array[self._names.index(name)] = value

    def detach(self) -> None:
        """Stops sharing the values with the parent process, if they came from one."""
        if self._owner != os.getpid():
            self._array, self._owner = RawArray("q", self._array[:]), os.getpid()


_live: weakref.WeakSet[SharedValues] = weakref.WeakSet()


def _detach_all() -> None:
    for values in list(_live):
        values.detach()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_detach_all)
