"""The orders in which datasets give their elements. They follow TensorFlow's, apart from the random draws."""

import itertools
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from .._util.prefetch import map_ahead

# For a faster call, the overhead of a thread is larger than the gain.
_MIN_SECONDS_FOR_THREADS = 3e-4
_TIMED_CALLS = 4


def shuffled(elements: Iterable[Any], size: int, rng: random.Random) -> Iterator[Any]:
    buffer: list[Any] = []
    for element in elements:
        buffer.append(element)
        if len(buffer) == size:
            place = rng.randrange(size)
            buffer[place], buffer[-1] = buffer[-1], buffer[place]
            yield buffer.pop()
    rng.shuffle(buffer)
    yield from buffer


def parallel_map(call: Callable[[Any], Any], elements: Iterator[Any], threads: int) -> Iterator[Any]:
    quickest = _MIN_SECONDS_FOR_THREADS
    for element in itertools.islice(elements, _TIMED_CALLS):
        start = time.perf_counter()
        result = call(element)
        quickest = min(quickest, time.perf_counter() - start)
        yield result
    rest = (element for element in elements)
    yield from (
        map(call, rest) if quickest < _MIN_SECONDS_FOR_THREADS else map_ahead(call, rest, threads, threads)
    )


def interleaved(waiting: Iterator[Iterator[Any]], cycle: int, block: int) -> Iterator[Any]:
    """Takes `block` elements from `cycle` inputs in turn. One that ends is replaced on its next turn."""
    slots: list[Iterator[Any] | None] = []
    has_waiting = True
    while has_waiting or any(slots):
        for place in range(cycle if has_waiting else len(slots)):
            if place == len(slots):
                slots.append(None)
            if slots[place] is None and has_waiting:
                slots[place] = next(waiting, None)
                has_waiting = slots[place] is not None
            if (elements := slots[place]) is not None:
                taken = 0
                for element in itertools.islice(elements, block):
                    taken += 1
                    yield element
                slots[place] = elements if taken == block else None
            elif place == len(slots) - 1:
                break


def sampled(
    inputs: Sequence[Iterable[Any]], weights: Sequence[float], rng: random.Random, stops_at_empty: bool
) -> Iterator[Any]:
    left = {iter(each): weight for each, weight in zip(inputs, weights, strict=True) if weight > 0}
    while left:
        [chosen] = rng.choices(list(left), list(left.values()))
        if taken := list(itertools.islice(chosen, 1)):
            yield taken[0]
        elif stops_at_empty:
            return
        else:
            del left[chosen]
