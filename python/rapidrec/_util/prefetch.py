"""Runs the user's functions on background threads, ahead of the consumer."""

import itertools
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from .errors import Error
from .exit import last_steps

_Input = TypeVar("_Input")
_Output = TypeVar("_Output")
_MAX_EXIT_SECONDS = 10


class _Threads:
    """A pool of daemon threads.

    `ThreadPoolExecutor` will not do, because it refuses all work once the main thread has ended.
    """

    # The threads that are in a call, with their process ids.
    busy: set[tuple[int, int]] = set()  # noqa: RUF012
    is_exiting = False

    def __init__(self, count: int) -> None:
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._count, self._started = count, 0

    def submit(self, call: Callable[[], _Output]) -> Future[_Output]:
        self.check_not_exiting()
        if self._started < self._count:
            threading.Thread(target=self._run, name="rapidrec-transform", daemon=True).start()
            self._started += 1
        future: Future[_Output] = Future()
        self._calls.put((future, call))
        return future

    def stop(self) -> None:
        """Ends each thread after the calls that were submitted and not cancelled. It does not wait."""
        for _ in range(self._started):
            self._calls.put(None)

    def _run(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        if (task := self._calls.get()) is None:
            return False
        (future, call), thread = task, (os.getpid(), threading.get_ident())
        self.busy.add(thread)
        try:
            if future.set_running_or_notify_cancel():
                self.check_not_exiting()
                future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
        finally:
            self.busy.discard(thread)
        return True

    def check_not_exiting(self) -> None:
        """No call runs during exit, so a thread that needs one ends. SystemExit prints no traceback."""
        if self.is_exiting:
            raise SystemExit

    @classmethod
    def finish_calls(cls) -> None:
        cls.is_exiting, deadline = True, time.monotonic() + _MAX_EXIT_SECONDS
        while any(process == os.getpid() for process, _ in list(cls.busy)) and time.monotonic() < deadline:
            time.sleep(0.001)


last_steps.append(_Threads.finish_calls)


def map_ahead(
    function: Callable[[_Input], _Output],
    inputs: Generator[_Input, None, None],
    threads: int,
    ahead: int,
    share_of_budget: Callable[[_Input], float] = lambda _: 0,
) -> Generator[_Output, None, None]:
    """An ordered `map` on threads. It starts up to `ahead` calls after the one that the consumer awaits.

    Beyond one call ahead, it starts no more while the `share_of_budget` of the pending inputs adds up to 1.
    """
    pool, process = _Threads(threads), os.getpid()
    pending: deque[tuple[Future[_Output], float]] = deque()
    failure = None

    def next_result() -> _Output:
        if process != os.getpid():
            raise Error("this iterator was started before a fork. Start a new one in the child process.")
        pool.check_not_exiting()
        return pending.popleft()[0].result()

    try:
        with closing(inputs):
            while process == os.getpid():
                try:
                    item = next(inputs)
                except StopIteration:
                    break
                except Exception as error:
                    failure = error
                    break
                pending.append((pool.submit(partial(function, item)), share_of_budget(item)))
                del item
                while len(pending) > ahead or (len(pending) > 1 and sum(share for _, share in pending) >= 1):
                    yield next_result()
            else:
                next_result()
        while pending:
            yield next_result()
        if failure:
            raise failure
    finally:
        # At exit, the globals of this module may be gone. After a fork, the futures' locks may be held.
        if os and process == os.getpid():
            for future, _ in pending:
                future.cancel()
            pool.stop()


def prefetched(items: Iterator[_Output], ahead: int) -> Iterator[_Output]:
    """Prefetches up to `ahead` items from `items` on another thread."""
    end: Any = object()
    requests = (request for request in itertools.repeat(end))
    return itertools.takewhile(
        lambda item: item is not end, map_ahead(partial(next, items), requests, 1, ahead)
    )
