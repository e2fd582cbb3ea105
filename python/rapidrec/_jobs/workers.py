"""Worker processes. Each runs one task at a time, so if a worker dies the error can name its task."""

import os
import re
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NamedTuple

from .._columns.tables import table_batches
from .._schema.projection import Projection
from .._util.errors import Error
from .._util.extras import require
from .parts import Part, Parts
from .splits import Split

# Libraries would otherwise start a thread for each core in each worker.
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")
_RESUME = "resume=True keeps the finished work."


class Work(NamedTuple):
    """What all tasks share."""

    function: Callable[[Any], Any]
    columns: Projection
    batch_size: int
    threads: int
    parts: Parts


class _Outcome(NamedTuple):
    result: Part | Error
    warnings: list[tuple[str, type[Warning]]]


def run(work: Work, splits: Mapping[int, Split], workers: int) -> Generator[tuple[int, Part], None, None]:
    """Yields the number and part of each task when it finishes. The first failure stops all tasks."""
    loky, pickled = require("loky", "jobs"), require("cloudpickle", "jobs").dumps(work)
    limits = {name: os.environ.get(name, str(work.threads)) for name in _THREAD_LIMITS}
    pools = [
        loky.ProcessPoolExecutor(1, initializer=_start, initargs=(pickled, os.getpid()), env=limits)
        for _ in range(min(workers, len(splits)))
    ]
    idle, waiting, warned = list(pools), sorted(splits, reverse=True), set()
    running: dict[Future[_Outcome], tuple[int, Any]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                task, pool = waiting.pop(), idle.pop()
                running[pool.submit(_run_task, splits[task])] = task, pool
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task, pool = running.pop(future)
                idle.append(pool)
                try:
                    result, caught = future.result()
                except BrokenProcessPool as error:
                    raise Error(
                        f"a worker died on {splits[task].describe()}: {' '.join(str(error).split())} "
                        "If memory ran out, lower batch_size or workers. " + _RESUME,
                        splits[task].paths[0],
                    ) from error.__cause__
                for warning in caught:
                    # Each task has its own example of a narrowed value.
                    if (matter := re.sub(r"\S+ becomes \S+", "", warning[0])) not in warned:
                        warned.add(matter)
                        warnings.warn(*warning, stacklevel=3)
                if isinstance(result, Error):
                    raise result
                yield task, result
    finally:
        busy = [pool for _, pool in running.values()]
        for pool in pools:
            pool.shutdown(wait=pool in busy, kill_workers=pool in busy)


_work: Work | bytes = b""


def _start(pickled: bytes, parent: int) -> None:
    global _work
    _work = pickled

    def exit_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def _run_task(split: Split) -> _Outcome:
    """Returns any exception as text inside an `Error`, because the user's exception may not pickle."""
    global _work
    location, path, first_row = split.describe(), split.paths[0], None

    def outputs(work: Work) -> Iterator[Any]:
        nonlocal location, path, first_row
        for piece in split.by_range():
            path, first_row, location = piece.paths[0], piece.ranges[0].record, piece.describe()
            for batch in piece.read(work.threads, work.columns, batch_size=work.batch_size):
                location = f"records {first_row} to {first_row + batch.rows - 1} of {path}"
                yield from _batches_of(work.function(batch.data))
                first_row, location = first_row + batch.rows, piece.describe()

    result: Part | Error
    with warnings.catch_warnings(record=True) as caught:
        try:
            _work = require("cloudpickle", "jobs").loads(_work) if isinstance(_work, bytes) else _work
            assert isinstance(_work, Work)
            result = _work.parts.write(outputs(_work), _work.threads)
        except (Exception, SystemExit) as error:
            trace = "".join(traceback.format_exception(error))
            kind = type(error) if isinstance(error, Error) and error.__module__ == "rapidrec" else Error
            result = kind(f"the job failed on {location}. {_RESUME}\n\n{trace}", path, first_row)
    categories = (each.category if each.category.__module__ == "builtins" else UserWarning for each in caught)
    return _Outcome(
        result, [(str(each.message), kind) for each, kind in zip(caught, categories, strict=True)]
    )


def _batches_of(result: Any) -> Any:
    if (batches := [result] if isinstance(result, Mapping) else table_batches(result)) is None:
        raise TypeError(
            f"the function must return a dict of columns or a table, not {type(result).__name__}. "
            "For no rows, return {}."
        )
    return batches
