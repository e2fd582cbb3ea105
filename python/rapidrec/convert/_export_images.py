"""Saves the images in records as files."""

import errno
import os
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from .._columns.images import NO_IMAGES_MESSAGE, find_scalar, images_in, suffix_of
from .._storage.names import PathLike, local_path
from .._storage.standard_streams import is_standard
from .._util.errors import SchemaError, warn
from .._util.progress import progress_bar
from ._common import Converted


def image_folder(destination: PathLike, overwrite: bool) -> str:
    if is_standard(destination):
        raise ValueError("'-' is standard output, which cannot hold a folder of images")
    root = os.path.abspath(local_path(os.fsdecode(destination)))
    if not overwrite and os.path.exists(root) and (not os.path.isdir(root) or os.listdir(root)):
        raise FileExistsError(
            errno.EEXIST, "Is not an empty folder; pass overwrite=True to replace files in it", root
        )
    return root


def save_images(rows: Iterable[dict[str, Any]], root: str, progress: bool) -> Converted:
    taken: set[str] = set()
    records = without_image = 0
    with progress_bar(progress, None) as advance:
        for number, row in enumerate(rows):
            label, images = find_scalar(row, "label"), list(images_in(row))
            folder = os.path.join(root, str(label)) if isinstance(label, np.integer) else root
            for place, (key, encoded) in enumerate(images):
                stem = _safe_stem(find_scalar(row, "filename", "name")) or f"{number:06}"
                stem += f"-{place}-{_safe_stem(key.replace('/', '_').encode())}" if len(images) > 1 else ""
                while (path := os.path.join(folder, f"{stem}.{suffix_of(encoded)}")).casefold() in taken:
                    stem += f"-{number}"
                taken.add(path.casefold())
                _save(path, encoded)
            records, without_image = records + bool(images), without_image + (not images)
            advance(1)
    if not records:
        raise SchemaError(NO_IMAGES_MESSAGE)
    if without_image:
        warn(f"{without_image} records hold no image.")
    return Converted([root], records)


def _safe_stem(name: Any) -> str:
    """A stored name without its folders, its suffix, or characters special to a file system or shell."""
    text = unicodedata.normalize("NFC", name.decode(errors="replace")) if isinstance(name, bytes) else ""
    stem = re.sub(r"[^\w. -]", "_", PureWindowsPath(text).stem).strip(". -")[:40]
    return f"_{stem}" if re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?", stem) else stem


def _save(path: str, content: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    # Removed first, so that a link of this name is not followed.
    with suppress(FileNotFoundError):
        os.remove(path)
    with open(path, "xb") as file:
        file.write(content)
