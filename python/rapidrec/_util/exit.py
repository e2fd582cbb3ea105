"""Brings background threads to a safe point just before the interpreter ends them.

A daemon thread that is inside native code at that moment can abort the process.
"""

import atexit
from collections.abc import Callable

from .. import _native

# They are called in reverse order.
last_steps: list[Callable[[], None]] = [_native.prepare_for_exit]


class _AfterExitHandlers:
    """Runs `last_steps` after every exit handler, because those may still use threads that read or write.

    `atexit` calls its handlers in reverse order of registration, and releases them only after the last one.
    """

    is_exiting = False

    def __call__(self) -> None:
        self.is_exiting = True

    def __del__(self) -> None:
        # A forked child of `multiprocessing` releases the handlers without calling them, and then goes on.
        for step in reversed(last_steps) if self.is_exiting else ():
            step()


atexit.register(_AfterExitHandlers())
