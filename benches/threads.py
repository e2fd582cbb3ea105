"""Reading one big file, and writing, on 1, 2 and 64 threads, beside the speedup that two cores allow."""

import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import harness
import rapidrec as rr
from harness import print_header, print_row, rate
from workloads import WORKLOADS
from write import MEMORY_FOLDER

REPEATS = 4
SHARDS = 8


def read(name: str, path: str, batch_size: int, threads: int) -> int:
    dataset = rr.Dataset(path, harness.schema_of(WORKLOADS[name]), threads=threads)
    return harness.count_rows(dataset.batches(batch_size))


def write(columns: dict, folder: str, shards: int | None, threads: int) -> int:
    rr.write(tempfile.mkdtemp(dir=folder) + "/out", columns, shards=shards, threads=threads)
    return harness.count_rows([columns])


def empty(folder: str, _: str) -> None:
    for path in Path(folder).iterdir():
        shutil.rmtree(path)


def twice_at_once(work: Callable[[int], int]) -> int:
    """Runs independent passes at the same time. Only the machine limits their speedup."""
    with ThreadPoolExecutor(2) as pool:
        return sum(pool.map(work, (1, 1)))


def callers_share(work: Callable[[], int]) -> float:
    """The calling thread's share of the time. That thread holds the GIL, so its work is serial."""
    thread, process = time.thread_time(), time.process_time()
    for _ in range(5):
        work()
    return (time.thread_time() - thread) / (time.process_time() - process)


def idle_share(work: Callable[[], int]) -> float:
    """The share of the work that one core did while the other was idle."""
    wall, process = time.perf_counter(), time.process_time()
    for _ in range(3):
        work()
    return 2 * (time.perf_counter() - wall) / (time.process_time() - process) - 1


def main() -> None:
    options = harness.arguments(__doc__, ["clicks", "tokens", "embeddings", "ragged"])
    print_header(
        "Work",
        "1 thread",
        "2 threads",
        "Gain",
        "Speedup of unrelated passes",
        "64 threads",
        "Serial",
    )
    for name in options.names:
        files, schema = harness.files_of(name), harness.schema_of(WORKLOADS[name])
        with (
            tempfile.TemporaryDirectory(dir=harness.DATA) as folder,
            tempfile.TemporaryDirectory(dir=MEMORY_FOLDER) as out,
        ):
            harness.warm(big := rr.write(f"{folder}/big", rr.Dataset(files * REPEATS).records()))
            columns = rr.Dataset(files, schema).read()
            for job, work in (
                ("read", partial(read, name, big[0], WORKLOADS[name].batch_size)),
                *[("read in batches of 32", partial(read, name, big[0], 32))] * (name == "clicks"),
                ("write one file", partial(write, columns, out, None)),
                (f"write {SHARDS} shards", partial(write, columns, out, SHARDS)),
            ):
                passes = {str(threads): partial(work, threads) for threads in (1, 2, 64)}
                passes["apart"] = partial(twice_at_once, work)
                one, two, many, apart = harness.median_rates(
                    passes, options.rounds, partial(empty, out)
                ).values()
                # A writer's calling thread encodes too, so its share is not serial work.
                share = f"{(callers_share if 'read' in job else idle_share)(passes['2']):.1%}"
                gains = (f"{faster / one:.2f}x" for faster in (two, apart))
                print_row(f"{name}, {job}", rate(one), rate(two), *gains, rate(many), share)


if __name__ == "__main__":
    main()
