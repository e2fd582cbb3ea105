"""Crops and flips images with their masks and boxes, and draws a batch in segmentation.png.

Needs the `images` extra.
"""

import io
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import rapidrec as rr

SIDE, MEAN, STD = 160, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLASS_COLORS = np.uint8([[30, 30, 30], [255, 140, 0], [0, 160, 255]])


def encoded(image: Image.Image, format: str) -> bytes:
    image.save(stored := io.BytesIO(), format)
    return stored.getvalue()


def scene(rng: np.random.Generator) -> dict[str, object]:
    """A ball and a tent, as a JPEG, a palette PNG of classes, and boxes of (left, top, right, bottom)."""
    photo, mask = Image.new("RGB", (320, 240), "lightgreen"), Image.new("P", (320, 240))
    mask.putpalette(CLASS_COLORS.tobytes())
    corners = rng.integers([(10, 10), (170, 10)], [(70, 150), (230, 150)])
    ball, (left, top, right, bottom) = boxes = np.hstack([corners, corners + 80]).tolist()
    for image, (ball_ink, tent_ink) in ((photo, ("crimson", "navy")), (mask, (1, 2))):
        ImageDraw.Draw(image).ellipse(ball, ball_ink)
        ImageDraw.Draw(image).polygon([(left, bottom), (left, top), (right, bottom)], tent_ink)
    return {"image": encoded(photo, "JPEG"), "mask": encoded(mask, "PNG"), "boxes": np.float32(boxes).ravel()}


def moved(boxes: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The boxes in pixels of the result, without those that the crop has lost."""
    top, left, height, width, flipped = region
    boxes = ((boxes - [left, top, left, top]) * SIDE / [width, height, width, height]).clip(0, SIDE)
    if flipped:
        boxes[:, [0, 2]] = SIDE - boxes[:, [2, 0]]
    return boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]


crop = {"resize": "random_crop", "area": (0.4, 1), "random_flip": True}
schema = {
    "image": rr.Image(SIDE, **crop, layout="CHW", mean=MEAN, std=STD, region_key="region"),
    "mask": rr.Image(SIDE, **crop, palette="indices"),
    "boxes": rr.VarLen("float32", 4),
}
with tempfile.TemporaryDirectory() as folder:
    rng = np.random.default_rng(0)
    rr.write(path := Path(folder, "scenes.tfrecord"), [scene(rng) for _ in range(24)])
    batch = next(iter(rr.Dataset(path, schema).batches(6, shuffle=True)))

photos = ((batch["image"].transpose(0, 2, 3, 1) * STD + MEAN) * 255).round().astype(np.uint8)
sheet = Image.new("RGB", (6 * (SIDE + 4) - 4, 2 * SIDE + 4), "white")
for column, (photo, mask) in enumerate(zip(photos, batch["mask"][..., 0], strict=True)):
    for row, pixels in enumerate((photo, CLASS_COLORS[mask])):
        tile = Image.fromarray(pixels)
        for box in moved(batch["boxes"][column], batch["region"][column]):
            ImageDraw.Draw(tile).rectangle(box.tolist(), outline="white")
        sheet.paste(tile, (column * (SIDE + 4), row * (SIDE + 4)))
sheet.save("segmentation.png")
print(f"Drew {batch['image'].shape} with the classes {np.unique(batch['mask'])} in segmentation.png")
