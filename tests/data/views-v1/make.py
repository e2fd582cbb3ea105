"""Made the files in this folder, with the first rapidrec that had views.

It is kept to show what they hold, and must not be run again.
"""

import json
import os
import pickle
import sys
from pathlib import Path

import numpy as np

import rapidrec as rr

sys.path += [str(Path(__file__).resolve().parents[2] / each) for each in ("", "views")]
from test_stored_views import CASES, checksum, loader_of, views

os.chdir(Path(__file__).parent)
rng = np.random.default_rng(0)
lengths = rng.integers(0, 9, 2500)
rows = {
    "tokens": [100 * row + np.arange(length) for row, length in enumerate(lengths)],
    "words": [[b"%d" % each for each in range(length)] for length in lengths],
    # It makes several blocks.
    "filler": [bytes(4000)] * len(lengths),
}
rr.write("documents.gz", rows)
rr.write(
    "episodes", {"image": rng.integers(0, 256, (2, 3, 12, 12, 3), np.uint8)}, {"image": rr.VarLen(rr.Image())}
)

made = views()
for name in ("pack", "steps"):
    made[name].save_index(f"{name}.index")
orders = {}
for case in CASES:
    loader = loader_of(made, case)
    first_epoch, batches = checksum(loader), iter(loader)
    next(batches)
    orders[case] = {"first_epoch": first_epoch, "state": loader.state_dict(), "rest": checksum(batches)}
    if case.startswith("mix"):
        changed = loader_of(made, case.replace("mix", "other weights", 1))
        changed.load_state_dict(orders[case]["state"], strict=False)
        batches = iter(changed)
        next(batches)
        orders[case]["changed"] = {"state": changed.state_dict(), "rest": checksum(batches)}
Path("orders.json").write_text(json.dumps(orders, indent=1) + "\n")

for view in made.values():
    for files in [view._plan.files, *view._plan.file_sets()]:
        files.paths = [os.path.basename(path) for path in files.paths]
Path("views.pickle").write_bytes(pickle.dumps(made))
