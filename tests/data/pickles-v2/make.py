"""Made the pickles in this folder, with rapidrec at commit 172a208. They read the files of `pickles-v1`.

It is kept to show what they hold, and must not be run again.
"""

import os
import pickle
import warnings
from pathlib import Path

import rapidrec as rr

HERE = Path(__file__).resolve().parent
os.chdir(HERE.parent / "pickles-v1")
warnings.simplefilter("ignore")


def relative(dataset):
    dataset._plan.files.paths = [os.path.basename(path) for path in dataset.files]
    return dataset


packed, damaged = relative(rr.Dataset("rows.gz")), relative(rr.Dataset("damaged", on_corrupt="skip"))
loader = packed.select(slice(None, None, -1)).batches(4, shuffle=True, seed=2)
batches = iter(loader)
next(batches)
state, rest = loader.state_dict(), [id for batch in batches for id in batch["id"].tolist()]
loader.load_state_dict(state)
values = {"packed": packed, "damaged": damaged, "valid": len(damaged), "loader": loader, "rest": rest}
(HERE / "values.pickle").write_bytes(pickle.dumps(values))
