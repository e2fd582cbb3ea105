"""JPEG bytes with a label, a pair of floats and a name, decoded four at a time. Needs the `images` extra."""

import io
import tempfile
from pathlib import Path

from PIL import Image

import rapidrec as rr

SCHEMA = {
    "image": rr.Image((48, 64)),
    "label": rr.Fixed("int64"),
    "position": rr.Fixed("float32", (1, 2)),
    "name": rr.Fixed("str"),
}

with tempfile.TemporaryDirectory() as folder:
    with rr.Writer(path := Path(folder, "photos.tfrecord"), SCHEMA) as writer:
        for number in range(10):
            Image.new("RGB", (64, 48), (25 * number, 100, 200)).save(jpeg := io.BytesIO(), "JPEG")
            row = {"label": number % 2, "position": [[number, 0.5]], "name": f"photo-{number}"}
            writer.write(row | {"image": jpeg.getvalue()})

    for batch in rr.Dataset(path, SCHEMA).batches(4):
        print(batch["image"].shape, batch["label"].tolist(), batch["position"].shape, *batch["name"])
