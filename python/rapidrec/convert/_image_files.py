"""Finds image files, and loads them as JPEG or PNG, which any TFRecord reader can decode."""

import errno
import io
import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

from .. import _native
from .._columns.decoder import decode_arrays
from .._schema.image import Image
from .._storage.names import PathLike, local_path
from .._storage.standard_streams import is_standard
from .._storage.target import atomic_file, target_of
from .._util.arguments import thread_count
from .._util.errors import Error, warn
from .._util.extras import require
from .._util.older_python import Unpack
from .._util.prefetch import map_ahead
from .._write import write
from ._common import Converted, WriteOptions

_T = TypeVar("_T")
SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm",
    ".heic", ".heif", ".avif",
)  # fmt: skip
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "AVIF")
_IGNORED_NAMES = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")
_ORIENTATION = 0x0112


class LoadedImage(NamedTuple):
    encoded: bytes
    format: str
    pixels: Any


def is_ignored(name: str) -> bool:
    return name.startswith(".") or name.lower() in _IGNORED_NAMES


def files_under(source: PathLike) -> tuple[str, list[str]]:
    """The folder's path, and the sorted relative paths of all files under it, except hidden ones."""
    root = local_path(os.fsdecode(source))
    if not os.path.isdir(root):
        raise FileNotFoundError(errno.ENOENT, "No such folder", root)

    def within(folder: str, ancestors: frozenset[str]) -> Iterator[str]:
        real = os.path.realpath(folder)
        for name in () if real in ancestors else sorted(os.listdir(folder)):
            path = os.path.join(folder, name)
            if not is_ignored(name):
                yield from (
                    within(path, ancestors | {real}) if os.path.isdir(path) else [os.path.relpath(path, root)]
                )

    return root, list(within(root, frozenset()))


def load(
    path: str, spec: Image, keeps_size: Callable[[int, int], bool] = lambda width, height: False
) -> LoadedImage:
    """Reads an image file, and decodes it to check it.

    The bytes are kept unchanged, unless the image is not a JPEG or PNG, or EXIF says to rotate or flip it.
    If `keeps_size(width, height)` is true, an EXIF orientation that swaps width and height is ignored.
    """
    pillow, operations = require("PIL.Image", "images"), require("PIL.ImageOps", "images")
    if not os.path.isfile(path):
        raise ValueError("it is not a regular file")
    with open(path, "rb") as file:
        encoded = file.read()
    pillow.init()
    try:
        with pillow.open(
            io.BytesIO(encoded), formats=[name for name in _FORMATS if name in pillow.OPEN]
        ) as image:
            name = "jpeg" if image.format in ("JPEG", "MPO") else "png"
            # Looking for a PNG's EXIF would decode it.
            orientation = (
                image.getexif().get(_ORIENTATION, 1) if image.format != "PNG" or b"eXIf" in encoded else 1
            )
            needs_rotation = orientation in range(2, 9) and not (orientation > 4 and keeps_size(*image.size))
            if needs_rotation or image.format not in ("JPEG", "MPO", "PNG"):
                upright = operations.exif_transpose(image) if needs_rotation else image
                if upright.mode not in ("L", "LA", "P", "RGB", "RGBA", "I;16"):
                    upright = upright.convert("RGB")
                # If the pixels will be stored raw, use PNG to avoid a second lossy encoding.
                name = "png" if spec.size else name
                upright.save(saved := io.BytesIO(), name, quality=95, subsampling=0, compress_level=1)
                encoded = saved.getvalue()
    except pillow.UnidentifiedImageError:
        raise ValueError(
            "the file is empty" if not encoded else "it is not an image of a known format"
        ) from None
    except (SyntaxError, EOFError, pillow.DecompressionBombError) as error:
        raise ValueError(str(error)) from None
    try:
        return LoadedImage(encoded, name, decode_arrays(spec, _native.Strings([encoded]))[0])
    except Error as error:
        raise ValueError(str(error).partition(": ")[2].partition(". ")[0]) from None


def write_rows(
    destination: PathLike,
    items: Sequence[_T],
    row_of: Callable[[_T], dict[str, Any]],
    path_of: Callable[[_T], str],
    schema: dict[str, Any],
    sidecar: tuple[str, str] | None,
    unreadable: dict[str, str],
    **options: Unpack[WriteOptions],
) -> Converted:
    """Writes one row for each item, and builds the rows on every core.

    `sidecar` is the suffix and text of an extra file to write next to the output.
    """
    require("PIL.Image", "images")
    failures = len(unreadable)

    def attempt(item: _T) -> dict[str, Any] | tuple[str, str]:
        try:
            return row_of(item)
        except (OSError, ValueError) as error:
            return path_of(item), getattr(error, "strerror", None) or str(error)

    class Rows:
        def __len__(self) -> int:
            return len(items)

        def __iter__(self) -> Iterator[dict[str, Any]]:
            threads = thread_count(None)
            with closing(map_ahead(attempt, (item for item in items), threads, 4 * threads)) as outcomes:
                for outcome in outcomes:
                    if isinstance(outcome, dict):
                        yield outcome
                    else:
                        skip_file(unreadable, *outcome)
            if len(unreadable) - failures == len(items):
                raise Error(f"none of the {len(unreadable)} images could be read, so nothing was written.")

    if sidecar is None:
        paths = write(destination, Rows(), schema, **options)
    elif is_standard(destination):
        raise ValueError(
            f"'-' is standard output, which has no place for the class names ({sidecar[0]}). Name a file."
        )
    else:
        beside = target_of(destination).path + sidecar[0]
        with atomic_file(beside, options.get("overwrite", False)) as draft:
            with open(draft, "w", encoding="utf-8", errors="surrogateescape") as file:
                file.write(sidecar[1])
            paths = [*write(destination, Rows(), schema, **options), beside]
    return Converted(paths, len(items) + failures - len(unreadable), unreadable)


def class_names(classes: Sequence[str]) -> list[str]:
    """The names, with accents in the form that folders and annotations are compared in."""
    if isinstance(classes, os.PathLike) or (isinstance(classes, str) and os.path.isfile(classes)):
        raise TypeError(f"classes must be a list of names, not the file {classes}. Pass its lines.")
    return [unicodedata.normalize("NFC", name) for name in classes]


def skip_file(unreadable: dict[str, str], path: str, reason: str) -> None:
    unreadable[path] = reason
    warn(f"{path} is skipped: {reason}.")
