"""Trains a small classifier with PyTorch, on shuffled batches of a file that is sorted by class."""

import tempfile
from pathlib import Path

import numpy as np
import torch

import rapidrec as rr
import rapidrec.torch


def write_blobs(path: Path, rows: int = 6000) -> None:
    rng = np.random.default_rng(0)
    labels = np.sort(rng.integers(0, 10, rows))
    points = rng.normal(size=(10, 32))[labels] + rng.normal(size=(rows, 32))
    rr.write(path, {"x": points.astype(np.float32), "label": labels})


def main() -> None:
    torch.manual_seed(0)
    model = torch.nn.Linear(32, 10)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    with tempfile.TemporaryDirectory() as folder:
        write_blobs(Path(folder, "blobs.tfrecord"))
        loader = rapidrec.torch.loader(rr.Dataset(folder), 128, shuffle=True)
        for epoch in range(4):
            total = 0.0
            for batch in loader:
                loss = torch.nn.functional.cross_entropy(model(batch["x"]), batch["label"])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                total += loss.item()
            print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main()
