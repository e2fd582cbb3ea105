"""Writing speed beside building tf.train.Example messages, to a folder in memory; then memory."""

import itertools
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import harness
import rapidrec as rr
from harness import CORES, print_header, print_row, rate
from workloads import WORKLOADS, Row, fill

NAMES = ("clicks", "tokens", "embeddings", "clicks-gzip")
PEER_ROWS = 5_000
OUR_ROWS = 50_000
MEMORY_FOLDER = "/dev/shm" if os.path.isdir("/dev/shm") else None


def tensorflow_rows(path: Path, rows: list[Row], compression: str) -> int:
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for row in rows:
            example = tf.train.Example()
            features = example.features.feature
            for key, values in row.items():
                fill(features[key], values)
            writer.write(example.SerializeToString())
    return len(rows)


def ours(path: Path, data: object, rows: int, compression: str, threads: int) -> int:
    rr.write(path, data, compression=compression, threads=threads)
    return rows


def plain_copy(path: Path, encoded: bytes, rows: int) -> int:
    """Writes the finished bytes to one file. This is the limit for any encoder."""
    path.write_bytes(encoded)
    return rows


def peak_memory(name: str, times: int) -> float:
    workload = WORKLOADS[name]
    dataset = rr.Dataset(harness.files_of(name) * times, harness.schema_of(workload), threads=CORES)
    with tempfile.TemporaryDirectory(dir=harness.DATA) as folder:
        stream = dataset.batches(workload.batch_size)
        return harness.peak_megabytes(
            partial(ours, Path(folder, "stream"), stream, 0, workload.compression, CORES)
        )


def made_rows(name: str) -> Iterator[Row]:
    return WORKLOADS[name].rows(np.random.default_rng(0))


def main() -> None:
    options = harness.arguments(__doc__, NAMES)
    print("Records a second. Memory is the process's anonymous peak, streaming ten times the workload.")
    print_header(
        "Workload",
        "Columns, 1 thread",
        "2 threads",
        "Bytes only",
        "Dict rows",
        "TensorFlow",
        "Columns ratio",
        "Rows ratio",
        "MB",
    )
    for name in options.names:
        workload = WORKLOADS[name]
        columns = rr.Dataset(harness.files_of(name), harness.schema_of(workload)).read()
        rows = list(itertools.islice(made_rows(name), OUR_ROWS))
        with tempfile.TemporaryDirectory(dir=MEMORY_FOLDER) as folder:
            out, compression = Path(folder, "out"), workload.compression
            encoded = Path(rr.write(out, columns, compression=compression)[0]).read_bytes()
            passes = {
                "peer": partial(tensorflow_rows, out, rows[:PEER_ROWS], compression),
                "one": partial(ours, out, columns, workload.records, compression, 1),
                "two": partial(ours, out, columns, workload.records, compression, CORES),
                "copy": partial(plain_copy, out, encoded, workload.records),
                "rows": partial(ours, out, rows, len(rows), compression, CORES),
            }
            rates = harness.median_rates(
                passes, options.rounds, lambda _, out=out: out.unlink(missing_ok=True)
            )
        ratios = (f"{rates[key] / rates['peer']:.1f}x" for key in ("two", "rows"))
        memory = harness.in_fresh_process("write", f"peak_memory({name!r}, 10)")
        print_row(
            name,
            *(rate(rates[key]) for key in ("one", "two", "copy", "rows", "peer")),
            *ratios,
            f"{memory:.0f}",
        )


if __name__ == "__main__":
    main()
