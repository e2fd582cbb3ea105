"""Converts images with Pascal VOC boxes to records with the keys of the TensorFlow Object Detection API."""

import hashlib
import json
import math
import os
import random
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import Any, NamedTuple, Unpack
from xml.etree import ElementTree

from .._schema.image import Image
from .._schema.specs import VarLen
from .._storage.names import PathLike
from .._util.errors import warn
from ._common import Converted, WriteOptions, bad_input
from ._image_files import SUFFIXES, files_under, load, skip_file, write_rows

_EDGES = ("xmin", "xmax", "ymin", "ymax")
_SCHEMA = {
    **{f"image/object/bbox/{edge}": VarLen("float32") for edge in _EDGES},
    **{f"image/object/{key}": VarLen("int64") for key in ("class/label", "difficult", "truncated")},
    **{f"image/object/{key}": VarLen("bytes") for key in ("class/text", "view")},
}


class _Object(NamedTuple):
    name: str
    edges: tuple[float, ...]
    difficult: bool
    truncated: bool
    view: str


class _Annotation(NamedTuple):
    path: str
    image_path: str
    size: tuple[float, float] | None
    """The width and height that the boxes were drawn on."""
    objects: list[_Object]


def from_voc(
    source: PathLike,
    destination: PathLike,
    *,
    classes: Sequence[str] | None = None,
    shuffle: bool = False,
    seed: int = 0,
    **options: Unpack[WriteOptions],
) -> Converted:
    """Converts Pascal VOC data to TFRecord, with one record for each XML file and its image.

    Records have the keys of the TensorFlow Object Detection API, with boxes as fractions of the image size.
    Labels count from 1, and their names are saved in `DESTINATION.label_map.pbtxt`. Needs the `images` extra.

    Args:
        source: A folder that holds the XML files and the images, at any depth.
        destination: The output path, as for `rapidrec.write`.
        classes: The class names in label order. By default, the names in the XML files, sorted.
        shuffle: Whether to write the images in a random order.
        seed: The seed for `shuffle`.
    """
    root, files = files_under(source)
    paths = [os.path.join(root, name) for name in files]
    images = defaultdict(list)
    for path in paths:
        if path.lower().endswith(SUFFIXES):
            images[_stem(path)].append(path)
    annotations, unreadable = [], dict[str, str]()
    for path in (path for path in paths if path.lower().endswith(".xml")):
        try:
            annotations.append(_annotation(path, images))
        except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
            skip_file(unreadable, path, str(error))
    if not annotations:
        raise bad_input(root, "there is no Pascal VOC XML file here that has its image.")
    described = {
        _stem(path) for path in [*unreadable, *(annotation.image_path for annotation in annotations)]
    }
    if unannotated := [found[0] for stem, found in images.items() if stem not in described]:
        warn(f"{root}: {len(unannotated)} images have no XML file and are skipped, such as {unannotated[0]}.")

    seen = {thing.name for annotation in annotations for thing in annotation.objects}
    labels = {name: label for label, name in enumerate(sorted(seen) if classes is None else classes, 1)}
    if unknown := sorted(seen - labels.keys()):
        raise bad_input(root, f"the class {unknown[0]!r} is not among the given classes. Add it to them.")
    if shuffle:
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


def _stem(path: str) -> str:
    return unicodedata.normalize("NFC", PureWindowsPath(path).stem).casefold()


def _annotation(path: str, images: dict[str, list[str]]) -> _Annotation:
    root = ElementTree.parse(path).getroot()
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise ValueError(f"it holds <{root.tag}>, not a Pascal VOC <annotation>")
    # Files are often renamed after they were labelled, so the XML file's own name is tried first.
    named = _text(root, "filename")
    found = images.get(_stem(path)) or images.get(_stem(named))
    if not found:
        raise ValueError(f"there is no image with its name{named and f' or the name {named!r}'}")
    ranks = {
        image: (len(os.path.commonpath([path, image])), os.path.basename(image) == named) for image in found
    }
    best = [image for image, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise ValueError(f"it could describe {best[0]} or {best[1]}")
    width, height = (
        _number(root, f"size/{side}") if _text(root, f"size/{side}") else 0 for side in ("width", "height")
    )
    size = (width, height) if min(width, height) > 0 else None
    return _Annotation(path, best[0], size, list(map(_object, root.findall("object"))))


def _object(element: ElementTree.Element) -> _Object:
    if not (name := unicodedata.normalize("NFC", _text(element, "name"))):
        raise ValueError("an <object> has no <name>")
    left, right, top, bottom = (_number(element, f"bndbox/{edge}") for edge in _EDGES)
    difficult, truncated = (
        _text(element, flag).lower() in ("1", "true", "yes") for flag in ("difficult", "truncated")
    )
    edges = (*sorted([left, right]), *sorted([top, bottom]))
    return _Object(name, edges, difficult, truncated, _text(element, "pose") or "Unspecified")


def _text(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _number(element: ElementTree.Element, path: str) -> float:
    text = _text(element, path)
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"<{path}> is {repr(text[:40]) if text else 'missing'}, not a number")
    return number


def _row(annotation: _Annotation, labels: dict[str, int]) -> dict[str, Any]:
    image = load(
        annotation.image_path, Image(channels=1), lambda *size: size == annotation.size != size[::-1]
    )
    height, width, _ = image.pixels.shape
    across, down = annotation.size or (width, height)
    if (across, down) != (width, height):
        warn(
            f"{annotation.path} gives the size {across:g}x{down:g}, but its image is {width}x{height}. "
            "The boxes are assumed to use the size in the XML file."
        )
    objects, name = annotation.objects, os.fsencode(os.path.basename(annotation.image_path))
    fractions = {
        f"image/object/bbox/{edge}": [
            thing.edges[place] / (across if place < 2 else down) for thing in objects
        ]
        for place, edge in enumerate(_EDGES)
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
        "image/object/class/text": [thing.name for thing in objects],
        "image/object/class/label": [labels[thing.name] for thing in objects],
        "image/object/difficult": [thing.difficult for thing in objects],
        "image/object/truncated": [thing.truncated for thing in objects],
        "image/object/view": [thing.view for thing in objects],
    }
