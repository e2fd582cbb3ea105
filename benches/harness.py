"""What the benchmarks share: their data, timing, memory readings and tables."""

import argparse
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

import rapidrec as rr
import real_files
import workloads
from rapidrec import _native
from real_files import REAL_FILES
from workloads import EVERY_WORKLOAD, WORKLOADS, Workload

DATA = Path(__file__).parent / "data"
CORES = 2
DTYPES = {"int64": "int64", "float": "float32", "bytes": "bytes"}

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def arguments(description: str | None, names: Iterable[str]) -> argparse.Namespace:
    """Parses the command line, and restricts the process to two cores."""
    if not _native.IS_RELEASE_BUILD:
        sys.exit("This is not a release build. Run `make build` first.")
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", default=list(names), help="what to run")
    parser.add_argument("--rounds", type=int, default=5, help="timed passes of each contender")
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    return parser.parse_args()


def files_of(name: str) -> list[str]:
    """The workload's files, which are written on first need."""
    folder = DATA / name
    if not folder.exists():
        print(f"writing {folder}", file=sys.stderr)
        write = real_files.write if name in REAL_FILES else workloads.write
        write(name, folder.with_suffix(".tmp"))
        folder.with_suffix(".tmp").rename(folder)
    return sorted(map(str, folder.glob("*.tfrecord")))


@cache
def workload_of(name: str) -> Workload:
    return real_files.workload_of(name, files_of(name)) if name in REAL_FILES else EVERY_WORKLOAD[name]


def rewritten(name: str, suffix: str, shards: int | None = None) -> list[str]:
    """The workload's records as rapidrec writes them, in the compression that `suffix` stands for."""
    folder = DATA / f"{name}-ours{suffix}-{shards}"
    if not folder.exists():
        rr.write(folder / f"part.tfrecord{suffix}", rr.Dataset(files_of(name)).records(), shards=shards)
    return rr.Dataset(folder).files


def evict(files: list[str]) -> None:
    for path in files:
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def warm(files: list[str]) -> None:
    """Puts the page cache in a known state: the one that reading the files from disk leaves."""
    evict(files)
    for path in files:
        with open(path, "rb", buffering=0) as file:
            while file.read(1 << 20):
                pass


def schema_of(workload: Workload) -> dict[str, object]:
    schema: dict[str, object] = {
        key: rr.VarLen(DTYPES[kind]) if shape is None else rr.Fixed(DTYPES[kind], shape)
        for key, (kind, shape) in workload.columns.items()
    }
    return schema | {
        key: rr.Steps(rr.Fixed(DTYPES[kind], shape)) for key, (kind, shape) in workload.steps.items()
    }


def count_rows(batches: Iterable[Mapping[str, Sequence[object]]]) -> int:
    return sum(len(next(iter(batch.values()))) for batch in batches)


def median_rates(
    passes: Mapping[str, Callable[[], int]], rounds: int, prepare: Callable[[str], object] = len
) -> dict[str, float]:
    """Records a second. Contenders take turns, after a warm-up, so that noise affects all equally.

    `prepare` is called with a contender's name before each of its passes, and is not timed.
    """
    rates: dict[str, list[float]] = {name: [] for name in passes}
    for _ in range(rounds + 1):
        for name, one_pass in passes.items():
            prepare(name)
            start = time.perf_counter()
            rates[name].append(one_pass() / (time.perf_counter() - start))
    return {name: statistics.median(seen[1:]) for name, seen in rates.items()}


def anonymous_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) * 1024 / 1e6


def peak_megabytes(work: Callable[[], object]) -> float:
    """The most anonymous memory that this process held while `work` ran, sampled every millisecond."""
    peak, done = anonymous_megabytes(), threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.001):
            peak = max(peak, anonymous_megabytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return peak


def in_fresh_process(module: str, call: str) -> float:
    """The value of `module.call`, in a process that no peer has been loaded into."""
    command = [sys.executable, "-c", f"import {module}; print({module}.{call})"]
    return float(subprocess.check_output(command, cwd=Path(__file__).parent))


def rate(value: float) -> str:
    return (
        f"{value / 1e6:.2f} M" if value >= 1e6 else f"{value / 1e3:.3g} k" if value >= 1e3 else f"{value:.0f}"
    )


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" + "|--:" * (len(titles) - 1) + "|", flush=True)


def print_means(ratios: Mapping[str, float]) -> None:
    uncompressed = [name for name, workload in WORKLOADS.items() if not workload.compression]
    for title, names in (("uncompressed workloads", uncompressed), ("real files", REAL_FILES)):
        if all(name in ratios for name in names):
            mean = statistics.geometric_mean(ratios[name] for name in names)
            print(f"\nGeometric mean of the {title}: {mean:.2f}")


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
