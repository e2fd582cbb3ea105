"""Training input: shuffling, small batches, PyTorch, a cold cache, and memory."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import harness
import peers
import rapidrec as rr
from harness import CORES, print_header, print_row, rate
from workloads import WORKLOADS, Workload

Passes = dict[str, Callable[[], int]]


def dataset_of(name: str) -> rr.Dataset:
    return rr.Dataset(harness.files_of(name), harness.schema_of(WORKLOADS[name]), threads=CORES)


def epoch(name: str, batch_size: int | None = None, shuffle: bool = False) -> int:
    return harness.count_rows(
        dataset_of(name).batches(batch_size or WORKLOADS[name].batch_size, shuffle=shuffle)
    )


def compare(
    title: str, name: str, passes: Passes, rounds: int, prepare: Callable[[str], object] = len
) -> None:
    harness.warm(harness.files_of(name))
    (_, ours), (baseline, theirs) = harness.median_rates(passes, rounds, prepare).items()
    print_row(title, name, rate(ours), baseline, rate(theirs), f"{ours / theirs:.3g}x")


def shuffling(rounds: int) -> None:
    for name in ("clicks-mixed", "embeddings", "clicks-gzip"):
        passes: Passes = {"ours": partial(epoch, name, shuffle=True), "in order": partial(epoch, name)}
        compare("Shuffled, index included", name, passes, rounds)
        if not WORKLOADS[name].compression:
            compare(
                "The same, cold cache",
                name,
                passes,
                rounds,
                lambda _, name=name: harness.evict(harness.files_of(name)),
            )


def small_batches(rounds: int) -> None:
    workload = Workload(**vars(WORKLOADS["clicks"]) | {"batch_size": 32})
    peer = peers.tf_data(harness.files_of("clicks"), workload, CORES)
    compare("Batches of 32", "clicks", {"ours": partial(epoch, "clicks", 32), "tf.data": peer}, rounds)


def torch_batches(rounds: int) -> None:
    import rapidrec.torch

    workload = WORKLOADS["clicks"]
    passes: Passes = {
        "ours": lambda: harness.count_rows(rapidrec.torch.loader(dataset_of("clicks"), workload.batch_size)),
        "`tfrecord` package": peers.tfrecord_package(harness.files_of("clicks"), workload, CORES),
    }
    compare("`rapidrec.torch.loader`", "clicks", passes, min(rounds, 3))
    passes = {"ours": passes["ours"], "plain loader": partial(epoch, "clicks")}
    compare("`rapidrec.torch.loader`", "clicks", passes, rounds)


def memory_after(epochs: int) -> float:
    loader = dataset_of("clicks-mixed").batches(4096, shuffle=True)
    return harness.peak_megabytes(lambda: [harness.count_rows(loader) for _ in range(epochs)])


def memory_with_huge_records(path: str) -> float:
    loader = rr.Dataset(path, {"x": rr.VarLen("float32")}, threads=CORES).batches(1, shuffle=True)
    return harness.peak_megabytes(partial(harness.count_rows, loader))


def memory(_: int) -> None:
    first, last = (harness.in_fresh_process("training", f"memory_after({epochs})") for epochs in (1, 50))
    print(f"\nAnonymous peak, shuffling clicks-mixed: {first:.0f} MB in 1 epoch, {last:.0f} MB in 50")
    with tempfile.TemporaryDirectory(dir=harness.DATA) as folder:
        [path] = rr.write(Path(folder, "huge"), [{"x": np.ones(25_000_000, np.float32)}] * 16)
        peak = harness.in_fresh_process("training", f"memory_with_huge_records({path!r})")
    print(f"Anonymous peak, shuffling 16 records of 100 MB: {peak:.0f} MB")


def main() -> None:
    parts = {part.__name__: part for part in (shuffling, small_batches, torch_batches, memory)}
    options = harness.arguments(__doc__, parts)
    # A cache that cannot be written, so that every shuffled pass builds its index.
    os.environ["RAPIDREC_CACHE"] = os.devnull
    print("Records a second on two threads, checksums on.")
    print_header("Case", "Workload", "Rate", "Compared with", "Its rate", "Ratio")
    for name in options.names:
        # A process for each, because TensorFlow and the `tfrecord` package cannot both be imported.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(parts[name], options.rounds).result()


if __name__ == "__main__":
    main()
