"""Finds the images in records whose layout is not known."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .. import _native
from .._schema.image import Image
from . import ArrayList, BytesArray, Masked, Ragged
from .pack import Packer

SUFFIXES = {"JPEG": "jpg", "PNG": "png", "BMP": "bmp", "GIF": "gif", "WebP": "webp"}
NO_IMAGES_MESSAGE = (
    "no feature holds encoded images, or raw uint8 pixels beside a height and a width. "
    "`rapidrec inspect` shows what is there."
)


def suffix_of(value: bytes) -> str | None:
    """The file suffix for an encoded image, or None if `value` is not one."""
    return SUFFIXES.get(_native.format_of(value) or "")


def find_scalar(row: Mapping[str, Any], *names: str) -> Any:
    """The first scalar whose key equals or ends in one of `names`. The names are tried in order."""
    for name in names:
        for key, value in row.items():
            if f"/{key.lower()}".endswith((f"/{name}", f"_{name}")) and isinstance(value, bytes | np.integer):
                return value
    return None


def images_in(row: Mapping[str, Any]) -> Iterator[tuple[str, bytes]]:
    """The key and the encoded bytes of each image. Raw pixels are encoded as PNG."""
    height, width = find_scalar(row, "height", "rows"), find_scalar(row, "width", "cols")
    area = (
        int(height) * int(width)
        if isinstance(height, np.integer) and isinstance(width, np.integer) and height > 0
        else 0
    )
    for key, value in row.items():
        for stored in _strings_in(value):
            if suffix_of(stored):
                yield key, stored
            elif area > 16 and len(stored) in (area, 3 * area, 4 * area):
                pixels = np.frombuffer(stored, np.uint8).reshape(height, width, -1)
                yield key, Packer(Image()).pack(ArrayList([pixels]))[0]


def _strings_in(value: Any) -> Iterator[bytes]:
    if isinstance(value, bytes):
        yield value
    elif isinstance(value, BytesArray | Ragged | Masked):
        for item in value:
            yield from _strings_in(item)
