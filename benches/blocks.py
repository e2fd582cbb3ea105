"""Compressed and remote data through an index: what one rank pays, random access, and whole passes."""

import gzip
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import harness
import peers
import rapidrec as rr
from harness import CORES, print_header, print_row, rate
from workloads import WORKLOADS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import servers

NAME = "clicks-gzip"
WORKLOAD = WORKLOADS[NAME]
SCHEMA = harness.schema_of(WORKLOAD)
RANKS = 8
RANDOM_ROWS = 200


def forms() -> dict[str, list[str]]:
    return {
        "TensorFlow's gzip": harness.files_of(NAME),
        "Our gzip": harness.rewritten(NAME, ".gz", 4),
        "Our zstd": harness.rewritten(NAME, ".zst", 4),
        "Uncompressed": harness.rewritten(NAME, "", 4),
    }


def index_of(files: list[str], folder: str) -> str:
    rr.Dataset(files).save_index(index := os.path.join(folder, "data.index"))
    return index


def epoch(
    files: list[str], index: str | None = None, threads: int = CORES, ranks: int = 1, **options: object
) -> int:
    dataset = rr.Dataset(files, SCHEMA, index=index, threads=threads)
    sharding = {"rank": ranks // 2, "world_size": ranks, "remainder": "keep"}
    return harness.count_rows(dataset.batches(WORKLOAD.batch_size // ranks, **sharding, **options))


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def downloaded(files: list[str], index: str) -> tuple[int, int]:
    """The bytes that `len` takes from a server, and those of one rank's epoch. The schema is inferred."""
    content = {f"/{Path(path).name}": Path(path).read_bytes() for path in [*files, index]}
    with servers.http_server(content) as server:
        *urls, index_url = (server.url + name for name in content)
        len(rr.Dataset(urls, index=index_url))
        for_len, server.sent = server.sent, 0
        options = {"rank": RANKS // 2, "world_size": RANKS, "remainder": "keep", "shuffle": "blocks"}
        harness.count_rows(rr.Dataset(urls, index=index_url).batches(WORKLOAD.batch_size // RANKS, **options))
        return for_len, server.sent


def one_rank(folder: str, rounds: int) -> None:
    print_header(
        f"One rank of {RANKS}",
        "Stored MB",
        "Index",
        "CPU",
        "CPU, shuffle=True",
        "Downloaded",
        "Bytes for `len`",
    )
    for form, files in forms().items():
        index, size = index_of(files, folder), sum(map(os.path.getsize, files))
        passes = [
            partial(epoch, files, index, shuffle="blocks"),
            partial(epoch, files, index, ranks=RANKS, shuffle="blocks"),
            partial(epoch, files, shuffle=True),
            partial(epoch, files, ranks=RANKS, shuffle=True),
        ]
        seconds = zip(*([cpu_seconds(each) for each in passes] for _ in range(rounds)), strict=True)
        whole, rank, buffered_whole, buffered_rank = map(statistics.median, seconds)
        for_len, for_rank = downloaded(files, index)
        shares = (rank / whole, buffered_rank / buffered_whole, for_rank / size)
        index_share = f"{os.path.getsize(index) / size:.2%}"
        print_row(form, f"{size / 1e6:.0f}", index_share, *(f"{each:.1%}" for each in shares), str(for_len))


def whole_passes(folder: str, rounds: int) -> None:
    print_header("Two threads", "In order", "tf.data", "Ratio", "With the index", '`"blocks"`', "Indexing")
    for form, files in forms().items():
        index = index_of(files, folder)
        passes = {
            "plain": partial(epoch, files),
            "indexed": partial(epoch, files, index),
            "blocks": partial(epoch, files, index, shuffle="blocks"),
            "indexing": lambda files=files: len(rr.Dataset(files, threads=CORES)),
        }
        if "gzip" in form:
            passes["peer"] = peers.tf_data(files, WORKLOAD, CORES)
        rates = harness.median_rates(passes, rounds)
        peer = (
            [rate(rates["peer"]), f"{rates['plain'] / rates['peer']:.1f}x"] if "peer" in rates else ["", ""]
        )
        print_row(
            form,
            rate(rates["plain"]),
            *peer,
            *(rate(rates[key]) for key in ("indexed", "blocks", "indexing")),
        )


def random_rows(folder: str, rounds: int) -> None:
    rng = np.random.default_rng(0)

    def fetch(files: list[str], index: str) -> int:
        # A new dataset has no blocks in its cache.
        dataset = rr.Dataset(files, SCHEMA, index=index)
        return len([dataset[row] for row in rng.integers(WORKLOAD.records, size=RANDOM_ROWS)])

    print_header("`dataset[i]` at random", "Rows a second", f"Time of {RANDOM_ROWS} rows, in passes")
    for form, files in forms().items():
        passes = {"rows": partial(fetch, files, index_of(files, folder)), "pass": partial(epoch, files)}
        rates = harness.median_rates(passes, rounds)
        print_row(
            form, rate(rates["rows"]), f"{RANDOM_ROWS / rates['rows'] * rates['pass'] / WORKLOAD.records:.2f}"
        )


def one_file(folder: str, rounds: int) -> None:
    import rapidgzip

    with gzip.open(path := os.path.join(folder, "one.gz"), "wb", 6) as output:
        for shard in harness.files_of(NAME):
            with gzip.open(shard) as file:
                shutil.copyfileobj(file, output)
    index, their_index = index_of([path], folder), os.path.join(folder, "rapidgzip")
    with rapidgzip.open(path) as file:
        file.export_index(their_index)

    def inflate_only(threads: int) -> int:
        with rapidgzip.open(path, parallelization=threads) as file:
            file.import_index(their_index)
            buffer = bytearray(4 << 20)
            while file.readinto(buffer):
                pass
        return WORKLOAD.records

    contenders: dict[str, Callable[[int], int]] = {
        "Python's gzip, no index": partial(epoch, [path], None),
        "Python's gzip, with its index": partial(epoch, [path], index),
        "The same, rapidgzip with its index, inflating only": inflate_only,
        "Our gzip, no index": partial(epoch, harness.rewritten(NAME, ".gz"), None),
    }
    passes = {f"{name} {n}": partial(each, n) for name, each in contenders.items() for n in (1, CORES)}
    rates = harness.median_rates(passes, rounds)
    print_header("One file", "1 thread", "2 threads", "Gain")
    for name in contenders:
        one, two = rates[f"{name} 1"], rates[f"{name} {CORES}"]
        print_row(name, rate(one), rate(two), f"{two / one:.2f}x")


def peak_memory(times: int, ranks: int) -> float:
    files = harness.files_of(NAME) * times
    return harness.peak_megabytes(partial(epoch, files, ranks=ranks, shuffle="blocks"))


def memory(*_: object) -> None:
    print_header('Anonymous peak of `"blocks"`, MB', "The data", "At 10x")
    for ranks in (1, RANKS, 512):
        peaks = (harness.in_fresh_process("blocks", f"peak_memory({times}, {ranks})") for times in (1, 10))
        print_row(f"One rank of {ranks}", *(f"{peak:.0f}" for peak in peaks))


def main() -> None:
    parts = {part.__name__: part for part in (one_rank, random_rows, one_file, whole_passes, memory)}
    options = harness.arguments(__doc__, parts)
    # A cache that cannot be written, so that no pass uses an index that it was not given.
    os.environ["RAPIDREC_CACHE"] = os.devnull
    print(f"The records of {NAME}, checksums on. Rates are records a second.")
    for name in options.names:
        with tempfile.TemporaryDirectory(dir=harness.DATA) as folder:
            parts[name](folder, options.rounds)


if __name__ == "__main__":
    main()
