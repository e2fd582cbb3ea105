"""Converts images with Pascal VOC boxes to records, and draws them in boxes.png. Needs the `images` extra."""

import tempfile
from pathlib import Path

from PIL import Image, ImageDraw

import rapidrec as rr
from rapidrec import convert

WIDTH, HEIGHT = 160, 120
EDGES = ("xmin", "ymin", "xmax", "ymax")
SCENES = [{"ball": (10, 20, 60, 70), "coin": (100, 60, 130, 90)}, {"ball": (40, 30, 100, 90)}]


def make_scene(path: Path, things: dict[str, tuple[int, ...]]) -> None:
    image, objects = Image.new("RGB", (WIDTH, HEIGHT), "lightblue"), ""
    for name, box in things.items():
        ImageDraw.Draw(image).ellipse(box, "orange")
        edges = "".join(f"<{edge}>{value}</{edge}>" for edge, value in zip(EDGES, box, strict=True))
        objects += f"<object><name>{name}</name><bndbox>{edges}</bndbox></object>"
    image.save(path)
    path.with_suffix(".xml").write_text(f"<annotation><filename>{path.name}</filename>{objects}</annotation>")


with tempfile.TemporaryDirectory() as folder:
    for number, things in enumerate(SCENES):
        make_scene(Path(folder, f"scene-{number}.png"), things)
    convert.from_voc(folder, records := Path(folder, "scenes.tfrecord"))

    schema = {
        "image/encoded": rr.Image(),
        "image/filename": rr.Fixed("str"),
        "image/object/class/text": rr.VarLen("str"),
        **{f"image/object/bbox/{edge}": rr.VarLen("float32") for edge in EDGES},
    }
    sheet = Image.new("RGB", (WIDTH * len(SCENES), HEIGHT))
    for number, row in enumerate(rr.Dataset(records, schema)):
        image = Image.fromarray(row["image/encoded"])
        for place, name in enumerate(row["image/object/class/text"]):
            # Edges are stored as fractions of the image size.
            fractions = (row[f"image/object/bbox/{edge}"][place] for edge in EDGES)
            box = tuple(
                round(fraction * side) for fraction, side in zip(fractions, image.size * 2, strict=True)
            )
            ImageDraw.Draw(image).rectangle(box, outline="red")
            ImageDraw.Draw(image).text((box[0], box[1] - 12), name, "red")
            print(f"{row['image/filename']}: {name} at {box}")
        sheet.paste(image, (number * WIDTH, 0))
    sheet.save("boxes.png")
