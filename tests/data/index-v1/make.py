"""Made the files in this folder, with the first rapidrec that saved indexes and shuffled blocks.

It is kept to show what they hold. Running it again would replace what a release stored with what the
current code stores, and the tests would then prove nothing.
"""

import gzip
import json
import os
import zlib
from pathlib import Path

import numpy as np

import rapidrec as rr

os.chdir(Path(__file__).parent)
rng = np.random.default_rng(0)


def columns(first, rows):
    blobs = [rng.bytes(8) + bytes(length) for length in rng.integers(0, 4000, rows)]
    return {"id": np.arange(first, first + rows), "blob": blobs}


rr.write("a-ours.gz", columns(0, 3000))
[plain] = rr.write("b-foreign.gz", columns(3000, 3000), compression="none")
Path(plain).write_bytes(gzip.compress(Path(plain).read_bytes(), mtime=0))
rr.write("c-ours.zst", columns(6000, 3000))
rr.write("d-plain", columns(9000, 5))
files = ["a-ours.gz", "b-foreign.gz", "c-ours.zst", "d-plain"]
rr.Dataset(files).save_index("all.index")

cases = []
for batch_size, lanes, step, is_inflated in [
    (64, 32, 1, False),
    (7, 2, 1, False),
    (10, 3, 11, False),
    (50, 1, 1, True),
]:
    dataset = rr.Dataset(files)
    if is_inflated:
        Path("inflated").write_bytes(gzip.decompress(Path(plain).read_bytes()))
        dataset = rr.Dataset("inflated")
    dataset = dataset.select(slice(None, None, step)) if step > 1 else dataset
    options = {"batch_size": batch_size, "lanes": lanes, "seed": 5}
    loader = dataset.batches(shuffle="blocks", **options)
    first_epoch = np.concatenate([batch["id"] for batch in loader])
    batches = iter(loader)
    for _ in range(20):
        next(batches)
    state, rest = loader.state_dict(), np.concatenate([batch["id"] for batch in batches])
    checksums = {"first_epoch": zlib.crc32(first_epoch), "rest": zlib.crc32(rest)}
    cases.append({"options": options, "step": step, "is_inflated": is_inflated, "state": state} | checksums)
Path("orders.json").write_text(json.dumps(cases, indent=1) + "\n")
os.remove("inflated")
