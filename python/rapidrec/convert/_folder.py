"""A folder of pictures to records."""

import os
import random
import unicodedata
from collections.abc import Sequence
from typing import Any, Unpack

from .._schema.media import Image
from .._storage.names import PathLike
from .._util.errors import warn
from ._common import Converted, WriteOptions, bad_input
from ._image_files import SUFFIXES, files_under, is_clutter, load, write_rows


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
    """One record for each picture, with `image`, `height`, `width` and `filename`. Needs the `images` extra.

    With one sub-folder for each class there is a `label` too: the folder's name if all names are numbers,
    and otherwise its place among the sorted names, which are saved in `DESTINATION.labels.txt`.

    Args:
        source: The folder.
        destination: As the path for `write`.
        size: Store raw uint8 pixels of this height and width, and `channels`, instead of encoded bytes.
        channels: 1, 3 or 4, for raw pixels.
        resize: "stretch" or "center_crop", for raw pixels.
        classes: The names in the order of their labels, so that several data sets can share it.
        shuffle: Whether to write the pictures in a random order, instead of class by class.
        seed: Decides that order.
    """
    if resize not in ("stretch", "center_crop"):
        raise ValueError(f"resize must be 'stretch' or 'center_crop', not {resize!r}")
    spec = Image(channels=1) if size is None else Image(size, channels, resize)
    root, files = files_under(source)
    pictures = [name for name in files if name.lower().endswith(SUFFIXES)]
    if not pictures:
        raise bad_input(root, "there are no pictures here, such as .jpg or .png files.")
    if others := sorted(set(files) - set(pictures)):
        warn(f"{root}: {len(others)} files are not named as pictures and are left out, such as {others[0]}.")
    labels, names = _labels(root, pictures, classes)
    if shuffle:
        random.Random(seed).shuffle(pictures)

    def row_of(name: str) -> dict[str, Any]:
        picture = load(os.path.join(root, name), spec)
        height, width, _ = picture.pixels.shape
        row = {
            "image": picture.pixels.tobytes() if spec.size else picture.encoded,
            "height": height,
            "width": width,
        }
        row |= {"channels": channels} if spec.size else {}
        row |= {"label": labels[name.partition(os.sep)[0]]} if labels else {}
        return row | {"filename": os.fsencode(name.replace(os.sep, "/"))}

    sidecar = (".labels.txt", "".join(f"{name}\n" for name in names)) if names else None
    return write_rows(
        destination, pictures, row_of, lambda name: os.path.join(root, name), {}, sidecar, {}, **options
    )


def _labels(
    root: str, pictures: list[str], classes: Sequence[str] | None
) -> tuple[dict[str, int], list[str]]:
    """The label of each sub-folder, and the names to save."""
    loose = [name for name in pictures if os.sep not in name]
    if len(loose) == len(pictures):
        return {}, []
    if loose:
        raise bad_input(
            root, f"{loose[0]} is in no class, but other pictures are in sub-folders. Move it into one."
        )
    # An empty folder keeps its label, so that a class which one split lacks does not shift the others.
    folders = [
        name for name in os.listdir(root) if os.path.isdir(os.path.join(root, name)) and not is_clutter(name)
    ]
    if classes is None and all(name.isascii() and name.isdigit() and len(name) < 19 for name in folders):
        return {name: int(name) for name in folders}, []
    # macOS spells accents as separate characters.
    spelled = {name: unicodedata.normalize("NFC", name) for name in folders}
    names = (
        sorted(set(spelled.values()))
        if classes is None
        else [unicodedata.normalize("NFC", name) for name in classes]
    )
    places = {name: place for place, name in enumerate(names)}
    if unknown := sorted(set(spelled.values()) - places.keys()):
        raise bad_input(root, f"the folder {unknown[0]!r} is not among the given classes. Add it to them.")
    return {folder: places[name] for folder, name in spelled.items()}, names
