"""Data-parallel training that can be killed at any moment, and resumes as if it had not been.

    torchrun --standalone --nproc-per-node 2 examples/distributed.py DATA CHECKPOINT

DATA holds the features `x` (32 floats) and `label` (0 to 9), as `train.py` writes them.
"""

import os
import sys
from pathlib import Path

import torch
from torch import distributed

import rapidrec as rr
import rapidrec.torch

EPOCHS = 3


def main(data: str, checkpoint: Path) -> None:
    distributed.init_process_group("gloo")
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(32, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    # "drop" gives every rank the same number of steps, so that none waits for ever.
    loader = rapidrec.torch.loader(rr.Dataset(data), 32, shuffle=True, remainder="drop")
    parts = {"model": model, "optimizer": optimizer, "loader": loader}

    if checkpoint.exists():
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)
    for epoch in range(loader.state_dict()["epoch"], EPOCHS):
        for batch in loader:
            loss = torch.nn.functional.cross_entropy(model(batch["x"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            # All ranks have the same loader state, so one checkpoint is enough.
            if distributed.get_rank() == 0:
                torch.save({name: part.state_dict() for name, part in parts.items()}, f"{checkpoint}.tmp")
                os.replace(f"{checkpoint}.tmp", checkpoint)
                print(f"epoch {epoch}: loss {loss.item():.3f}", flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
