"""A contact sheet: a grid of the first images in a dataset."""

import io
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _native
from .._columns.images import NO_IMAGES_MESSAGE, SUFFIXES, find_scalar, images_in
from .._columns.text import as_text, printable
from .._read.dataset import Dataset
from .._storage.target import atomic_file
from .._util.errors import SchemaError
from .._util.extras import require
from .records import columns_of

pillow = require("PIL.Image", "images")
drawing = require("PIL.ImageDraw", "images")

_MAX_IMAGES, _MAX_RECORDS, _COLUMNS = 24, 1000, 6
_SIDE, _GAP, _CAPTION = 192, 8, 16


def draw_sheet(dataset: Dataset, path: str, overwrite: bool) -> int:
    """Saves the sheet as a PNG, and returns the number of images on it."""
    with atomic_file(path, overwrite) as draft:
        tiles = list(itertools.islice(_tiles(dataset), _MAX_IMAGES))
        if not tiles:
            raise SchemaError(f"there is nothing to draw: {NO_IMAGES_MESSAGE}")
        columns, across, down = min(len(tiles), _COLUMNS), _SIDE + _GAP, _SIDE + _GAP + _CAPTION
        sheet = pillow.new(
            "RGB", (columns * across + _GAP, math.ceil(len(tiles) / columns) * down + _GAP), "white"
        )
        for place, tile in enumerate(tiles):
            sheet.paste(tile, (_GAP + place % columns * across, _GAP + place // columns * down))
        sheet.save(draft, "PNG")
    return len(tiles)


def _tiles(dataset: Dataset) -> Iterator[Any]:
    for number, payload in enumerate(itertools.islice(dataset.records(), _MAX_RECORDS)):
        row = _with_pixels_as_png({key: column[0] for key, column in columns_of(payload).items()})
        label = find_scalar(row, "class/text", "label", "class", "target")
        label = label.decode(errors="replace") if isinstance(label, bytes) else label
        # If a feature holds a list of images, such as a video, only the first is drawn.
        for key, images in itertools.groupby(images_in(row), lambda pair: pair[0]):
            caption = f"#{number} {key.rpartition('/')[2] if label is None else label}"
            yield _tile(next(images)[1], printable(caption[:40]), _boxes(row))


def _with_pixels_as_png(row: dict[str, Any]) -> dict[str, Any]:
    """Encodes raw pixels of any usual type, scaled to 8 bits."""
    height, width = find_scalar(row, "height", "rows"), find_scalar(row, "width", "cols")
    shapes = [
        value
        for key, value in row.items()
        if key.lower().endswith("shape") and np.shape(value) in ((2,), (3,))
    ]
    if not isinstance(height, np.integer) and shapes and getattr(shapes[0], "dtype", None) == np.int64:
        height, width = shapes[0][:2]
    if not (isinstance(height, np.integer) and isinstance(width, np.integer) and min(height, width) > 0):
        return row
    channels = find_scalar(row, "channels", "depth")
    channels = shapes[0][2] if channels is None and shapes and len(shapes[0]) == 3 else channels
    shape, changed = (int(height), int(width)), {}
    for key, value in row.items():
        if (pixels := _pixels(value, shape, channels)) is not None:
            pillow.fromarray(pixels[..., 0] if pixels.shape[2] < 3 else pixels).save(
                saved := io.BytesIO(), "PNG"
            )
            changed[key] = saved.getvalue()
    return row | changed


def _pixels(value: Any, shape: tuple[int, int], channels: Any) -> Any:
    area = math.prod(shape)
    if (
        isinstance(value, bytes)
        and not _native.format_of(value)
        and (len(value) > 16 or as_text(value) is None)
    ):
        counts = [int(channels)] if isinstance(channels, np.integer) else []
        layouts = ((count, dtype) for count in [*counts, 3, 1] for dtype in ("u1", "<u2", "<f4", "<f8"))
        fits = [dtype for count, dtype in layouts if len(value) == area * count * np.dtype(dtype).itemsize]
        # Four bytes a pixel are floats only if the record says that there is one channel.
        value = np.frombuffer(
            value, "u1" if not fits or (len(value) == 4 * area and channels != 1) else fits[0]
        )
    elif not (isinstance(value, np.ndarray) and value.size > 4):
        return None
    if value.size not in (area, 2 * area, 3 * area, 4 * area):
        return None
    pixels = np.nan_to_num(value.reshape(*shape, -1).astype(np.float64), posinf=0, neginf=0)
    low, high = min(pixels.min(), 0), pixels.max()
    if value.dtype != np.uint8 and (low < 0 or high > 255 or (value.dtype.kind == "f" and high <= 1)):
        pixels = (pixels - low) * (255 / max(high - low, 1))
    return pixels.round().astype(np.uint8)


def _boxes(row: dict[str, Any]) -> list[Any]:
    edges: list[Any] = [row.get(f"image/object/bbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax")]
    lists = [np.ravel(edge) for edge in edges if getattr(edge, "dtype", None) == np.float32]
    return [np.nan_to_num(box).clip(0, 1) for box in zip(*lists, strict=False)] if len(lists) == 4 else []


def _tile(encoded: bytes, caption: str, boxes: list[Any]) -> Any:
    tile = pillow.new("RGB", (_SIDE, _SIDE + _CAPTION), "white")
    pen = drawing.Draw(tile)
    pen.rectangle((0, 0, _SIDE - 1, _SIDE - 1), "#e8e8e8")
    try:
        with pillow.open(io.BytesIO(encoded), formats=[name.upper() for name in SUFFIXES]) as image:
            caption += f"  {image.width}x{image.height}"
            scale = _SIDE / max(image.size)
            size = np.maximum(np.round(np.multiply(image.size, scale)), 1).astype(int)
            shown = (
                pillow.fromarray((np.asarray(image) >> 8).astype("uint8")) if image.mode == "I;16" else image
            )
            corner = (_SIDE - size) // 2
            tile.paste(
                shown.convert("RGB").resize(size.tolist(), pillow.NEAREST if scale > 2 else pillow.LANCZOS),
                tuple(corner.tolist()),
            )
        for box in boxes:
            pen.rectangle(
                (np.sort(box.reshape(2, 2), axis=0) * (size - 1) + corner).ravel().tolist(),
                outline="red",
                width=2,
            )
    except (OSError, ValueError, SyntaxError, pillow.DecompressionBombError):
        pen.text((_GAP, _SIDE // 2), "cannot be decoded", "red")
    pen.text((0, _SIDE + 2), caption, "black")
    return tile
