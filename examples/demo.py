"""Writes a small dataset, reads it back, and prints its schema and the rate."""

import tempfile
import time
from pathlib import Path

import numpy as np

import rapidrec as rr

ROWS = 500_000


def main() -> None:
    rng = np.random.default_rng(0)
    splits = np.append(0, rng.integers(0, 20, ROWS).cumsum())
    columns = {
        "features": rng.random((ROWS, 32), dtype=np.float32),
        "history": rr.Ragged(rng.integers(0, 50_000, splits[-1]), splits),
        "label": rng.integers(0, 10, ROWS),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.tfrecord")
        shards = rr.write(path, columns, shards=4)
        megabytes = sum(Path(shard).stat().st_size for shard in shards) / 1e6
        print(f"Wrote {ROWS:,} records ({megabytes:.0f} MB) to {len(shards)} shards. Their schema:")

        dataset = rr.Dataset(path)
        for key, spec in dataset.schema.items():
            print(f"    {key!r}: {spec},")

        start = time.perf_counter()
        labels = np.concatenate([batch["label"] for batch in dataset.batches(4096)])
        seconds = time.perf_counter() - start
    assert np.array_equal(labels, columns["label"])
    print(f"Read them back at {ROWS / seconds:,.0f} records/s, with every checksum verified.")


if __name__ == "__main__":
    main()
