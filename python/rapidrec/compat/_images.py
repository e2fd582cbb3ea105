"""Decoding and resizing images."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _native
from .._columns import Array
from .._columns.decoder import decode_arrays
from .._schema.image import Image
from .._util.errors import CorruptRecordError
from ._tensor import DType, Tensor, as_dtype, one_string, tensor

_spec = functools.cache(Image)
# Each kernel's radius, and its weight as a function of the distance within that radius.
_KERNELS: dict[str, tuple[int, Callable[[Array], Array]]] = {
    "bilinear": (1, lambda x: 1 - x),
    "bicubic": (2, lambda x: np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - x / 2) * x - 4) * x + 2)),
    "lanczos3": (3, lambda x: np.sinc(x) * np.sinc(x / 3)),
    "lanczos5": (5, lambda x: np.sinc(x) * np.sinc(x / 5)),
}


def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = DType.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """Decodes a JPEG or PNG to `(height, width, channels)`. A float dtype gives values from 0 to 1."""
    stored, wanted = one_string(contents, "contents"), as_dtype(dtype)
    if wanted not in (DType.uint8, DType.uint16) and wanted.dtype.kind != "f":
        raise ValueError(f"an image is decoded to tf.uint8, tf.uint16 or floats, not {wanted!r}")
    # For these, TensorFlow's shapes and values follow rules of their own.
    if (format := _native.format_of(stored)) in ("BMP", "GIF", "WebP"):
        raise CorruptRecordError(
            f"the value is not a JPEG or PNG, but a {format}. Read it with rapidrec.Image."
        )
    use_16_bits = wanted is not DType.uint8 and format == "PNG"
    spec = _spec(channels=int(channels or 0) or None, dtype="uint16" if use_16_bits else "uint8")
    pixels = decode_arrays(spec, _native.Strings([stored]))[0]
    if wanted.dtype.kind == "f":
        return tensor((pixels / np.float32(np.iinfo(pixels.dtype).max)).astype(wanted.dtype))
    return tensor(pixels if pixels.dtype == wanted.dtype else pixels.astype(np.uint16) << 8)


def decode_png(contents: Any, channels: int = 0, dtype: Any = DType.uint8, name: str | None = None) -> Tensor:
    """Decodes a PNG or JPEG to `(height, width, channels)`, as `decode_image` does."""
    return decode_image(contents, channels, dtype)


def decode_jpeg(
    contents: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """Decodes a JPEG or PNG to `(height, width, channels)`, as `decode_image` does.

    `dct_method` is ignored: the pixels always match TensorFlow's `"INTEGER_ACCURATE"`.
    """
    pixels = decode_image(contents, channels)
    if ratio == 1:
        return pixels
    size = [-(-side // ratio) for side in pixels.shape[:2]]
    return tensor(resize(pixels, size, antialias=True).round().astype(np.uint8))


def resize(
    images: Any,
    size: Any,
    method: str = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resizes an image, or a batch of images, to `size`, which is `(height, width)`.

    The result is float32, except that the method "nearest" keeps the input's dtype.
    """
    pixels, sizes = np.asarray(tensor(images)), np.asarray(size)
    if pixels.ndim not in (3, 4) or 0 in pixels.shape[-3:-1] or sizes.shape != (2,) or (sizes < 1).any():
        raise ValueError(f"cannot resize images of shape {pixels.shape} to the height and width {size}")
    if method not in (*_KERNELS, "nearest"):
        raise ValueError(f"method must be 'nearest' or one of {list(_KERNELS)}, not {method!r}")
    if preserve_aspect_ratio:
        present = np.array(pixels.shape[-3:-1], np.float32)
        sizes = np.maximum(np.round(present * (sizes.astype(np.float32) / present).min()), 1)
    for axis, length in zip((-3, -2), sizes.astype(int).tolist(), strict=True):
        scale = np.float32(pixels.shape[axis]) / np.float32(length)
        centres = (np.arange(length, dtype=np.float32) + np.float32(0.5)) * scale
        if method == "nearest":
            pixels = pixels.take(centres.astype(int), axis, mode="clip")
        else:
            pixels = _filtered(pixels, axis, centres, method, max(float(scale), 1) if antialias else 1)
    return tensor(pixels)


def _filtered(pixels: Array, axis: int, centres: Array, method: str, spread: float) -> Any:
    radius, kernel = _KERNELS[method]
    taps = np.arange(int(np.ceil(2 * radius * spread)))[:, None]
    places = np.floor(centres - radius * spread + 0.5).astype(int) + taps
    distances = np.abs(places + 0.5 - centres) / spread
    weights = kernel(distances) * ((distances < radius) & (places >= 0) & (places < pixels.shape[axis]))
    weights = (weights / weights.sum(axis=0)).astype(np.float32).reshape(*places.shape, *[1] * (-1 - axis))
    return sum(
        np.multiply(pixels.take(tap, axis, mode="clip"), weight, dtype=np.float32)
        for tap, weight in zip(places, weights, strict=True)
    )
