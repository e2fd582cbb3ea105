"""Turns a TensorBoard log into a DataFrame, with a column for each scalar. Needs tensorboard and pandas.

Give a folder of `events.out.tfevents.*` files. Without one, it writes a small log first.
"""

import sys
import tempfile

import numpy as np
import pandas as pd
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary import Writer

import rapidrec as rr

# PyTorch stores a scalar as a simple value, and TensorBoard's own writer as a tensor.
TAG, SIMPLE, TENSOR = (f"summary/value/{name}" for name in ("tag", "simple_value", "tensor/float_val"))


def scalars_in(folder: str) -> pd.DataFrame:
    batch = rr.Dataset(f"{folder}/**/*tfevents*", message=Event, columns=["step", TAG, SIMPLE, TENSOR]).read()
    simple, tensors = batch[SIMPLE].values, batch[TENSOR].values
    table = pd.DataFrame(
        {
            "step": np.repeat(batch["step"], batch[TAG].lengths),
            "tag": batch[TAG].values,
            "value": np.where(tensors.lengths == 1, tensors.pad(length=1)[:, 0], simple.values),
        }
    )
    table = table[simple.present | (tensors.lengths == 1)]
    return table.pivot_table("value", "step", "tag", aggfunc="last")


with tempfile.TemporaryDirectory() as scratch:
    if len(sys.argv) < 2:
        writer = Writer(scratch)
        for step in range(5):
            writer.add_scalar("loss", 1 / 2**step, step)
            writer.add_scalar("accuracy", step / 4, step)
        writer.close()
    print(scalars_in(sys.argv[1] if len(sys.argv) > 1 else scratch))
