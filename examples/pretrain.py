"""Pre-trains a tiny language model on a mix. Kill it, and start it again with any number of ranks.

    torchrun --standalone --nproc-per-node 2 examples/pretrain.py FOLDER
    torchrun --standalone --nproc-per-node 3 examples/pretrain.py FOLDER

FOLDER gets the data and the checkpoint. The global batches are the same at any world size, so the model ends
the same, apart from the rounding of sums.
"""

import os
import sys
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn

import rapidrec as rr
import rapidrec.torch

LENGTH, GLOBAL_BATCH, STEPS, EOS = 48, 12, 200, 1


def write_sources(folder: Path) -> None:
    """Sums and counting, as text whose bytes are the tokens."""
    pairs = np.random.default_rng(0).integers(0, 10, (3000, 2)).tolist()
    texts = {
        "sums": [f"{a}+{b}={a + b}" for a, b in pairs],
        "counting": [" ".join(map(str, range(a, a + b + 1))) for a, b in pairs],
    }
    for name, lines in texts.items():
        rr.write(
            folder / f"{name}.tfrecord.gz", {"tokens": [[*each.encode()] for each in lines]}, overwrite=True
        )


def training_data(folder: Path) -> rr.Dataset:
    sums, counting = (rr.Dataset(folder / f"{name}.tfrecord.gz") for name in ("sums", "counting"))
    counting = counting.filter(lambda batch: batch["tokens"].lengths > 1)
    packed = [each.pack("tokens", LENGTH, split=False, eos=EOS) for each in (sums, counting)]
    return rr.mix(packed, [7, 3], length=STEPS * GLOBAL_BATCH)


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions, self.head = (
            nn.Embedding(128, 32),
            nn.Embedding(LENGTH, 32),
            nn.Linear(32, 128),
        )
        self.layer = nn.TransformerEncoderLayer(32, 1, 64, dropout=0, batch_first=True)

    def forward(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        """The loss. A token sees only the earlier tokens of its own document."""
        tokens, segments = batch["tokens"], batch["tokens_segment_ids"]
        is_visible = (segments[:, :, None] == segments[:, None, :]).tril()
        hidden = self.layer(self.tokens(tokens) + self.positions(batch["tokens_positions"]), ~is_visible)
        losses = nn.functional.cross_entropy(self.head(hidden[:, :-1]).mT, tokens[:, 1:], reduction="none")
        has_target = (segments[:, 1:] == segments[:, :-1]) & (segments[:, 1:] > 0)
        # The mean is over all places, so that it does not depend on how the rows are divided among ranks.
        return (losses * has_target).mean()


def main(folder: Path) -> None:
    distributed.init_process_group("gloo")
    is_first, checkpoint = distributed.get_rank() == 0, folder / "checkpoint"
    if is_first and not checkpoint.exists():
        write_sources(folder)
    distributed.barrier()

    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(Model())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    batch_size = GLOBAL_BATCH // distributed.get_world_size()
    loader = rapidrec.torch.loader(training_data(folder), batch_size, shuffle="blocks", remainder="drop")
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    if checkpoint.exists():
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)

    for batch in loader:
        loss = model(batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if is_first:
            states = {name: part.state_dict() for name, part in parts.items()}
            torch.save(states, f"{checkpoint}.tmp")
            os.replace(f"{checkpoint}.tmp", checkpoint)
            print(f"draws {states['loader']['draws']}: loss {loss.item():.3f}", flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
