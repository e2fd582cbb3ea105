"""Converts class folders to resized raw pixels, and trains on them. Needs the `images` extra."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import rapidrec as rr
from rapidrec import convert

COLOURS = {"grass": (60, 170, 70), "sky": (90, 150, 240), "sunset": (240, 110, 50)}
SIZE = (16, 16)


def make_images(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (folder / name).mkdir(parents=True)
        for number in range(20):
            pixels = rng.normal(colour, 30, (*rng.integers(40, 80, 2), 3)).clip(0, 255)
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{number}.jpg")


def scaled(batch: dict) -> tuple[np.ndarray, np.ndarray]:
    return batch["image"].reshape(len(batch["label"]), -1) / np.float32(255), batch["label"]


with tempfile.TemporaryDirectory() as folder:
    make_images(Path(folder, "images"))
    convert.from_images(Path(folder, "images"), path := Path(folder, "train.tfrecord"), size=SIZE)

    dataset = rr.Dataset(path, {"image": rr.Raw("uint8", (*SIZE, 3)), "label": rr.Fixed("int64")})
    loader = dataset.batches(10, shuffle=True, prefetch=2, transform=scaled)
    weights = np.zeros((SIZE[0] * SIZE[1] * 3, len(COLOURS)))
    for epoch in range(3):
        right = 0
        for pixels, labels in loader:
            odds = np.exp(pixels @ weights)
            right += (odds.argmax(axis=1) == labels).sum()
            weights += 0.002 * pixels.T @ (np.eye(len(COLOURS))[labels] - odds / odds.sum(axis=1)[:, None])
        print(f"epoch {epoch}: accuracy {right / len(dataset):.0%}")
