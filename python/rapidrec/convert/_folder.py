"""Converts a folder of images to records."""

import os
import random
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from .._schema.image import Image
from .._storage.names import PathLike
from .._util.errors import warn
from .._util.older_python import Unpack
from ._coco import coco_files
from ._common import Converted, WriteOptions, bad_input
from ._image_files import SUFFIXES, class_names, files_under, is_ignored, load, write_rows

_SPLIT = (
    r"(?i)([a-z]+[-_ ])?(train(ing)?|val(id(ation)?)?|test(ing)?|dev|eval(uation)?)([-_ ]?(\d+|set|data|"
    r"images))?"
)
_PART = "(?i)(jpeg)?images|imgs|annotations|labels|masks"


def from_images(
    source: PathLike,
    destination: PathLike,
    *,
    size: int | tuple[int, int] | None = None,
    channels: int = 3,
    resize: str = "stretch",
    classes: Sequence[str] | None = None,
    shuffle: bool = False,
    seed: int = 0,
    **options: Unpack[WriteOptions],
) -> Converted:
    """Converts a folder of images to TFRecord, with one record for each image. Needs the `images` extra.

    A record has `image`, `height`, `width` and `filename`. If there is one sub-folder for each class, it also
    has a `label`. If all folder names are numbers, the label is that number. Otherwise it is the index of the
    name in the sorted names, which are saved in `DESTINATION.labels.txt`.

    Args:
        source: The folder.
        destination: The output path, as for `rapidrec.write`.
        size: If given, store raw uint8 pixels of this height and width instead of encoded bytes.
        channels: 1, 3 or 4, for raw pixels.
        resize: "stretch" or "center_crop", for raw pixels.
        classes: The class names in label order. Pass the same list to give several datasets the same labels.
        shuffle: Whether to write the images in a random order, instead of class by class.
        seed: The seed for `shuffle`.
    """
    if resize not in ("stretch", "center_crop"):
        raise ValueError(f"resize must be 'stretch' or 'center_crop', not {resize!r}")
    spec = Image(channels=1) if size is None else Image(size, channels, resize)
    root, files = files_under(source)
    images = [name for name in files if name.lower().endswith(SUFFIXES)]
    if not images:
        raise bad_input(root, "there are no images here, such as .jpg or .png files.")
    if classes is None:
        _check_folders_are_classes(root, files, images)
    if others := sorted(set(files) - set(images)):
        warn(f"{root}: {len(others)} files have no image suffix and are skipped, such as {others[0]}.")
    labels, names = _labels(root, images, classes)
    if shuffle:
        random.Random(seed).shuffle(images)

    def row_of(name: str) -> dict[str, Any]:
        image = load(os.path.join(root, name), spec)
        height, width, _ = image.pixels.shape
        row = {
            "image": image.pixels.tobytes() if spec.size else image.encoded,
            "height": height,
            "width": width,
        }
        row |= {"channels": channels} if spec.size else {}
        row |= {"label": labels[name.partition(os.sep)[0]]} if labels else {}
        return row | {"filename": os.fsencode(name.replace(os.sep, "/"))}

    sidecar = (".labels.txt", "".join(f"{name}\n" for name in names)) if names else None
    return write_rows(
        destination, images, row_of, lambda name: os.path.join(root, name), {}, sidecar, {}, **options
    )


def _check_folders_are_classes(root: str, files: list[str], images: list[str]) -> None:
    if found := coco_files(root, files):
        raise bad_input(
            root, f"{found[0]} holds COCO annotations, so its folders are no classes. Pass --from coco."
        )
    folders = sorted({name.partition(os.sep)[0] for name in files if os.sep in name})
    is_nested = any(name.count(os.sep) > 1 for name in images)
    splits = [name for name in folders if re.fullmatch(_SPLIT, name)]
    insist = "If they are classes, list them in a file, and pass it to --classes."
    if len(splits) > 1 or (splits and splits == folders and is_nested):
        raise bad_input(
            root,
            f"the folders {', '.join(splits)} are splits, not classes. Convert each alone, such as "
            f"{os.path.join(root, splits[0])}, and pass the first one's labels.txt to --classes for the "
            "others. " + insist,
        )
    parts = [name for name in folders if re.fullmatch(_PART, name)]
    if len(parts) > 1 and any("im" in name.lower() for name in parts):
        raise bad_input(
            root, f"the folders {', '.join(parts)} are parts of one dataset, not classes. {insist}"
        )
    if len(folders) == 1 and is_nested:
        warn(
            f"{root}: all the images are under {folders[0]}, so they get one label. If its sub-folders "
            "are the "
            "classes, convert that folder instead."
        )


def _labels(root: str, images: list[str], classes: Sequence[str] | None) -> tuple[dict[str, int], list[str]]:
    """The label of each sub-folder, and the names to save."""
    loose = [name for name in images if os.sep not in name]
    if len(loose) == len(images):
        return {}, []
    if loose:
        raise bad_input(
            root, f"{loose[0]} is in no class, but other images are in sub-folders. Move it into one."
        )
    # An empty folder still gets a label, so that a class with no images does not shift the other labels.
    folders = [
        name for name in os.listdir(root) if os.path.isdir(os.path.join(root, name)) and not is_ignored(name)
    ]
    if classes is None and all(name.isascii() and name.isdigit() and len(name) < 19 for name in folders):
        return {name: int(name) for name in folders}, []
    # macOS stores accents as separate characters.
    spelled = {name: unicodedata.normalize("NFC", name) for name in folders}
    names = sorted(set(spelled.values())) if classes is None else class_names(classes)
    places = {name: place for place, name in enumerate(names)}
    if unknown := sorted(set(spelled.values()) - places.keys()):
        raise bad_input(root, f"the folder {unknown[0]!r} is not among the given classes. Add it to them.")
    return {folder: places[name] for folder, name in spelled.items()}, names
