"""Behaviour cloning from an RLDS folder: predicts the next four actions from the last two camera images.

    python examples/behaviour_cloning.py FOLDER [IMAGE_KEY]

FOLDER is one that TFDS prepared. Its `steps/action` must be a vector of floats.
"""

import sys

import torch
from torch import nn

import rapidrec.tfds
import rapidrec.torch

ACTION, HORIZON, EPOCHS = "steps/action", 4, 60


def main(folder: str, image: str = "steps/observation/image") -> None:
    episodes = rapidrec.tfds.load(folder, "train", columns=[image, ACTION])
    steps = episodes.steps({image: [-1, 0], ACTION: range(HORIZON)})
    print(f"{len(episodes)} episodes, {len(steps)} steps")

    torch.manual_seed(0)
    convolution = [nn.LazyConv2d(16, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(4)]
    policy = nn.Sequential(*convolution, nn.Flatten(), nn.Linear(16 * 4 * 4, steps[0][ACTION].size))
    optimizer = torch.optim.Adam(policy.parameters(), lr=0.003)
    loader = rapidrec.torch.loader(steps, 32, shuffle=True)
    for epoch in range(EPOCHS):
        total = 0.0
        for batch in loader:
            # The two images become the channels of one.
            pixels = batch[image].permute(0, 1, 4, 2, 3).flatten(1, 2) / 127.5 - 1
            errors = (policy(pixels).view_as(batch[ACTION]) - batch[ACTION]) ** 2
            # Past the end of an episode, a window repeats the last action, which is not to be learnt.
            loss = errors[batch[f"{ACTION}_valid"]].mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
