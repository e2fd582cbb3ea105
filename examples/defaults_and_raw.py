"""Defaults for features that some records lack, and a float32 array that is stored as raw bytes."""

import tempfile
from pathlib import Path

import numpy as np

import rapidrec as rr

SCHEMA = {
    "grid": rr.Raw("float32", (2, 3)),
    "weight": rr.Fixed("float32", default=1.0),
    "source": rr.Fixed("bytes", default=b"unknown"),
}

with tempfile.TemporaryDirectory() as folder:
    grid = np.arange(6, dtype=np.float32).reshape(2, 3)
    rows = [{"grid": grid, "weight": 0.5, "source": b"first"}, {"grid": -grid}]
    rr.write(path := Path(folder, "grids.tfrecord"), rows, SCHEMA)

    batch = rr.Dataset(path, SCHEMA).read()
    print(batch["weight"].tolist(), batch["source"].tolist(), batch["grid"].shape)
    print(batch["grid"][1])
