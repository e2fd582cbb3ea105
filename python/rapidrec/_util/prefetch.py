"""Runs the user's functions on background threads, ahead of the consumer."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

_Input = TypeVar("_Input")
_Output = TypeVar("_Output")


def map_ahead(
    function: Callable[[_Input], _Output], inputs: Generator[_Input, None, None], threads: int, ahead: int
) -> Generator[_Output, None, None]:
    """An ordered `map` on threads. It starts up to `ahead` calls after the one that the consumer awaits."""
    pool = ThreadPoolExecutor(threads, "rapidrec-transform")
    pending: deque[Future[_Output]] = deque()
    failure = None
    try:
        with closing(inputs):
            while True:
                try:
                    item = next(inputs)
                except StopIteration:
                    break
                except Exception as error:
                    failure = error
                    break
                pending.append(pool.submit(function, item))
                if len(pending) > ahead:
                    yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
        if failure:
            raise failure
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def prefetched(items: Iterator[_Output], ahead: int) -> Iterator[_Output]:
    """Prefetches up to `ahead` items from `items` on another thread."""
    end: Any = object()
    requests = (request for request in itertools.repeat(end))
    return itertools.takewhile(
        lambda item: item is not end, map_ahead(partial(next, items), requests, 1, ahead)
    )
