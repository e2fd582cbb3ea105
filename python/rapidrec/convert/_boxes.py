"""Writes images and their boxes with the keys of the TensorFlow Object Detection API."""

import hashlib
import json
import os
import random
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._schema.image import Image
from .._schema.specs import VarLen
from .._storage.names import PathLike
from .._util.errors import warn
from ._common import Converted, WriteOptions, bad_input
from ._image_files import class_names, load, write_rows

EDGES = ("xmin", "xmax", "ymin", "ymax")
_SCHEMA = {
    **{f"image/object/bbox/{edge}": VarLen("float32") for edge in EDGES},
    **{f"image/object/{key}": VarLen("int64") for key in ("class/label", "difficult", "truncated")},
    **{f"image/object/{key}": VarLen("bytes") for key in ("class/text", "view")},
}


class Box(NamedTuple):
    name: str
    edges: tuple[float, ...]
    difficult: bool
    truncated: bool
    view: str


class Annotation(NamedTuple):
    path: str
    image_path: str
    size: tuple[float, float] | None
    """The width and height that the boxes were drawn on."""
    boxes: list[Box]


def labels_of(path: str, seen: set[str], classes: Sequence[str]) -> dict[str, int]:
    """The label of each class. They count from 1."""
    labels = {name: label for label, name in enumerate(class_names(classes), 1)}
    if unknown := sorted(seen - labels.keys()):
        raise bad_input(path, f"the class {unknown[0]!r} is not among the given classes. Add it to them.")
    return labels


def write_boxes(
    destination: PathLike,
    annotations: list[Annotation],
    labels: dict[str, int],
    seed: int | None,
    unreadable: dict[str, str],
    options: WriteOptions,
) -> Converted:
    """With a `seed`, the order is shuffled."""
    if seed is not None:
        random.Random(seed).shuffle(annotations)
    items = (
        f"item {{\n  id: {label}\n  name: {json.dumps(name, ensure_ascii=False)}\n}}\n"
        for name, label in labels.items()
    )
    return write_rows(
        destination,
        annotations,
        lambda annotation: _row(annotation, labels),
        lambda annotation: annotation.image_path,
        _SCHEMA,
        (".label_map.pbtxt", "".join(items)),
        unreadable,
        **options,
    )


def _row(annotation: Annotation, labels: dict[str, int]) -> dict[str, Any]:
    image = load(
        annotation.image_path, Image(channels=1), lambda *size: size == annotation.size != size[::-1]
    )
    height, width, _ = image.pixels.shape
    across, down = annotation.size or (width, height)
    if (across, down) != (width, height):
        warn(
            f"{annotation.path} gives the size {across:g}x{down:g}, but its image is {width}x{height}. "
            "The boxes are assumed to use the size given there."
        )
    boxes, name = annotation.boxes, os.fsencode(os.path.basename(annotation.image_path))
    fractions = {
        f"image/object/bbox/{edge}": [box.edges[place] / (across if place < 2 else down) for box in boxes]
        for place, edge in enumerate(EDGES)
    }
    if any(not -0.05 < fraction < 1.05 for edge in fractions.values() for fraction in edge):
        warn(f"{annotation.path}: a box reaches well outside its image, and is clipped to the edge.")
    return {
        "image/height": height,
        "image/width": width,
        "image/filename": name,
        "image/source_id": name,
        "image/key/sha256": hashlib.sha256(image.encoded).hexdigest(),
        "image/encoded": image.encoded,
        "image/format": image.format,
        **{key: [min(max(fraction, 0.0), 1.0) for fraction in edge] for key, edge in fractions.items()},
        "image/object/class/text": [box.name for box in boxes],
        "image/object/class/label": [labels[box.name] for box in boxes],
        "image/object/difficult": [box.difficult for box in boxes],
        "image/object/truncated": [box.truncated for box in boxes],
        "image/object/view": [box.view for box in boxes],
    }
