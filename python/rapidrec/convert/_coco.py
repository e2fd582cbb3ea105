"""Converts images with COCO boxes to records with the keys that `from_voc` writes."""

import itertools
import json
import math
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from .._storage.names import PathLike, local_path
from .._util.errors import warn
from .._util.older_python import Unpack
from ._boxes import Annotation, Box, labels_of, write_boxes
from ._common import Converted, WriteOptions, bad_input
from ._image_files import SUFFIXES, files_under, skip_file
from ._inputs import local_input

_SAMPLE_LEN = 1 << 16


def from_coco(
    source: PathLike,
    destination: PathLike,
    *,
    images: PathLike | None = None,
    classes: Sequence[str] | None = None,
    shuffle: bool = False,
    seed: int = 0,
    **options: Unpack[WriteOptions],
) -> Converted:
    """Converts COCO boxes to TFRecord, with one record for each image. Needs the `images` extra.

    Records have the keys that `from_voc` writes, and a crowd counts as difficult. Labels are the ids of the
    categories, whose names are saved in `DESTINATION.label_map.pbtxt`.

    Args:
        source: The annotation file, or a folder that holds one.
        destination: The output path, as for `rapidrec.write`.
        images: A folder that holds the images, at any depth. By default it is `source`, or the annotation
            file's folder, or the parent of that if it is called "annotations".
        classes: The class names in label order, from 1, to use in place of the ids.
        shuffle: Whether to write the images in a random order.
        seed: The seed for `shuffle`.
    """
    path, root = _annotation_file(local_path(os.fsdecode(source)))
    root, files = files_under(root if images is None else images)
    finder, unreadable, annotations = _ImageFinder(root, files, path), dict[str, str](), []
    try:
        with local_input(path).text() as file:
            content = json.load(file, object_hook=_without_masks)
        names = _category_names(path, content["categories"])
        boxes = _boxes_by_image(path, content, names)
        for image in content["images"]:
            width, height = (_side(image, side) for side in ("width", "height"))
            size = (width, height) if min(width, height) > 0 else None
            try:
                annotations.append(
                    Annotation(path, finder.find(image["file_name"]), size, boxes[_id(image["id"])])
                )
            except FileNotFoundError as error:
                skip_file(unreadable, os.path.join(root, image["file_name"]), str(error))
                if len(unreadable) == 10 and not annotations:
                    break
    except (
        LookupError,
        OverflowError,
        TypeError,
        AttributeError,
        json.JSONDecodeError,
        UnicodeError,
        RecursionError,
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise bad_input(path, f"this is not a COCO file of images, boxes and categories ({cause}).") from None
    if not annotations:
        raise bad_input(path, f"its images are not under {root}. Name their folder with --images.")
    seen = {box.name for annotation in annotations for box in annotation.boxes}
    labels = _ids_as_labels(path, names) if classes is None else labels_of(path, seen, classes)
    return write_boxes(destination, annotations, labels, seed if shuffle else None, unreadable, options)


def coco_files(root: str, names: Sequence[str]) -> list[str]:
    """Those of the files `names` under `root` that start as a COCO file does."""
    found = []
    # A folder that has a JSON file for each image is no COCO folder.
    for name in [name for name in names if name.lower().endswith(".json")][:100]:
        with local_input(os.path.join(root, name)).text(errors="replace") as file:
            start = file.read(_SAMPLE_LEN)
        if re.search(r'"(images|annotations)"\s*:\s*\[', start) and re.search(
            r'"(file_name|image_id)"\s*:', start
        ):
            found.append(name)
    return found


def _annotation_file(source: str) -> tuple[str, str]:
    """The file, and the folder in which to look for images."""
    if not os.path.isdir(source):
        os.stat(source)
        folder = os.path.dirname(os.path.abspath(source))
        return source, os.path.dirname(folder) if os.path.basename(
            folder
        ).lower() == "annotations" else folder
    found = coco_files(*files_under(source))
    if len(found) != 1:
        listed = (
            f"several COCO files: {', '.join(found[:6])}. Give one of them"
            if found
            else "no COCO file. Give one"
        )
        raise bad_input(source, f"the folder has {listed} as the source, with --from coco.")
    return os.path.join(source, found[0]), source


def _id(value: Any) -> str:
    """Programs write the same id as 1, 1.0 or "1"."""
    return str(value).removesuffix(".0")


def _category_names(path: str, categories: Any) -> dict[str, str]:
    names: dict[str, str] = {}
    for each in categories:
        # JSON can spell half of a surrogate pair, which is no text.
        name = unicodedata.normalize("NFC", str(each["name"]).encode().decode())
        if each["name"] in (None, "") or names.setdefault(_id(each["id"]), name) != name:
            raise bad_input(
                path, f"the category {each['id']} has no name, or has two. Give each id one name."
            )
    return names


def _side(image: dict[str, Any], name: str) -> float:
    try:
        return float(image.get(name) or 0)
    except ValueError:
        raise TypeError(f"the {name} of {image['file_name']} is {image[name]!r}") from None


def _without_masks(fields: dict[str, Any]) -> dict[str, Any]:
    """They take most of the memory."""
    fields.pop("segmentation", None)
    return fields


def _boxes_by_image(path: str, content: Any, names: dict[Any, str]) -> dict[str, list[Box]]:
    ids = Counter(_id(image["id"]) for image in content["images"])
    for repeated in (each for each, count in ids.items() if count > 1):
        raise bad_input(path, f"two images have the id {repeated}, so their boxes cannot be told apart.")
    boxes = defaultdict(list)
    for number, each in enumerate(content.get("annotations", [])):
        try:
            left, top, width, height = map(float, each["bbox"])
        except (ValueError, TypeError, KeyError):
            left = top = width = height = math.nan
        place = f"annotation {each.get('id', number)}"
        if not math.isfinite(left + top + width + height):
            raise bad_input(path, f"its bbox must be four numbers, not {each.get('bbox')!r}.", place)
        if (name := names.get(_id(each["category_id"]))) is None:
            raise bad_input(
                path, f"there is no category {each['category_id']!r}. Add it to the categories.", place
            )
        edges = (*sorted([left, left + width]), *sorted([top, top + height]))
        boxes[_id(each["image_id"])].append(
            Box(name, edges, each.get("iscrowd") in (1, "1"), False, "Unspecified")
        )
    if boxes and max(max(box.edges) for listed in boxes.values() for box in listed) <= 2:
        warn(
            f"{path}: no box reaches beyond 2 pixels. COCO's boxes are in pixels, not fractions of the image."
        )
    if unknown := [each for each in boxes if each not in ids]:
        count = sum(len(boxes[each]) for each in unknown)
        warn(f"{path}: {count} boxes are skipped, because their images are not listed, such as {unknown[0]}.")
    return boxes


def _ids_as_labels(path: str, names: dict[Any, str]) -> dict[str, int]:
    if not all(str(number).isdecimal() for number in names):
        raise bad_input(path, "the ids of its categories are not all whole numbers. Give --classes.")
    if shift := any(int(number) == 0 for number in names):
        warn(f"{path}: the label 0 stands for the background, so each label is its category's id plus 1.")
    labels = {
        name: int(number) + shift for number, name in sorted(names.items(), key=lambda pair: int(pair[0]))
    }
    for name in (name for name, count in Counter(names.values()).items() if count > 1):
        warn(f"{path}: several categories are called {name!r}. They all get the label {labels[name]}.")
    return labels


class _ImageFinder:
    def __init__(self, root: str, files: list[str], annotation_path: str) -> None:
        self._root, self._words = root, set(re.split(r"[\W_]+", os.path.basename(annotation_path).casefold()))
        self._by_name = defaultdict(list)
        for name in files:
            if name.lower().endswith(SUFFIXES):
                self._by_name[_parts(name)[-1]].append(name)
        # Splits often number their images alike, so another split's must not replace a missing one.
        self._has_own_folder = any(
            self._words.intersection(_parts(name)[:-1]) for name in files if name.lower().endswith(SUFFIXES)
        )

    def find(self, file_name: str) -> str:
        """The file whose path ends most like `file_name`, and then the one in the annotation file's split."""
        wanted = _parts(file_name)[::-1]

        def rank(name: str) -> tuple[int, int, bool]:
            parts = _parts(name)
            shared = len(list(itertools.takewhile(bool, map(str.__eq__, parts[::-1], wanted))))
            return (
                shared,
                len(self._words.intersection(parts[:-1])),
                file_name.endswith(os.path.basename(name)),
            )

        ranks = {name: rank(name) for name in self._by_name[wanted[0]]}
        if self._has_own_folder:
            ranks = {name: each for name, each in ranks.items() if each[0] > 1 or each[1]}
        best = [name for name in ranks if ranks[name] == max(ranks.values())]
        if len(best) != 1:
            raise FileNotFoundError(
                f"it could be {best[0]} or {best[1]}" if best else "there is no such image"
            )
        return os.path.join(self._root, best[0])


def _parts(name: str) -> list[str]:
    return re.split(r"[/\\]", unicodedata.normalize("NFC", name).casefold())
