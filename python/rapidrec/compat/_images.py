"""Decoding, encoding and resizing images."""

import functools
import io
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _native
from .._columns import Array, ArrayList
from .._columns.decoder import decode_arrays
from .._columns.pack import Packer
from .._schema.image import Image
from .._util.errors import CorruptRecordError, SchemaError
from .._util.extras import require
from ._tensor import DType, Tensor, as_dtype, one_string, tensor

_spec = functools.cache(Image)
# Each kernel's radius, and its weight as a function of the distance within that radius.
_KERNELS: dict[str, tuple[int, Callable[[Array], Array]]] = {
    "bilinear": (1, lambda x: 1 - x),
    "bicubic": (2, lambda x: np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - x / 2) * x - 4) * x + 2)),
    "lanczos3": (3, lambda x: np.sinc(x) * np.sinc(x / 3)),
    "lanczos5": (5, lambda x: np.sinc(x) * np.sinc(x / 5)),
}


class _UndecodableImageError(CorruptRecordError, SchemaError):
    """Scripts catch TensorFlow's `InvalidArgumentError` for this."""


class ResizeMethod:
    """The names of the methods of `resize`."""

    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = "bilinear", "nearest", "bicubic", "area"
    LANCZOS3, LANCZOS5 = "lanczos3", "lanczos5"


def _pixels_to_encode(image: Any, dtypes: tuple[str, ...]) -> Array:
    pixels = np.asarray(tensor(image))
    if pixels.ndim != 3 or pixels.dtype.name not in dtypes:
        raise SchemaError(
            f"expected an image of 3 dimensions and {' or '.join(dtypes)}, not {pixels.dtype} of "
            f"{pixels.shape}"
        )
    return pixels


def encode_png(image: Any, compression: int = -1, name: str | None = None) -> Tensor:
    """Encodes uint8 or uint16 pixels. The bytes differ from TensorFlow's, but decode to the same pixels."""
    pixels = _pixels_to_encode(image, ("uint8", "uint16"))
    return tensor(Packer(_spec(channels=None, dtype=pixels.dtype.name)).pack(ArrayList([pixels]))[0])


def encode_jpeg(
    image: Any,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
    name: str | None = None,
) -> Tensor:
    """Encodes uint8 pixels of 1 or 3 channels. Needs the `images` extra."""
    pixels = _pixels_to_encode(image, ("uint8",))
    if pixels.shape[2] not in {"": (1, 3), "grayscale": (1,), "rgb": (3,)}.get(format, ()):
        raise SchemaError(f"a JPEG of the format {format!r} cannot have {pixels.shape[2]} channels")
    require("PIL.Image", "images").fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(
        encoded := io.BytesIO(),
        "JPEG",
        quality=int(quality),
        progressive=progressive,
        optimize=optimize_size,
        subsampling="4:2:0" if chroma_downsampling and pixels.shape[2] == 3 else "4:4:4",
        dpi=[side * (1 if density_unit == "in" else 2.54) for side in (x_density, y_density)],
    )
    return tensor(encoded.getvalue())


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
        raise _UndecodableImageError(
            f"the value is not a JPEG or PNG, but a {format}. Read it with rapidrec.Image."
        )
    use_16_bits = wanted is not DType.uint8 and format == "PNG"
    spec = _spec(channels=int(channels or 0) or None, dtype="uint16" if use_16_bits else "uint8")
    try:
        pixels = decode_arrays(spec, _native.Strings([stored]))[0]
    except CorruptRecordError as error:
        raise _UndecodableImageError(str(error).removeprefix("record 0: ")) from None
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
    if method not in (*_KERNELS, "nearest", "area"):
        raise ValueError(f"method must be 'nearest', 'area' or one of {list(_KERNELS)}, not {method!r}")
    if preserve_aspect_ratio:
        present = np.array(pixels.shape[-3:-1], np.float32)
        sizes = np.maximum(np.round(present * (sizes.astype(np.float32) / present).min()), 1)
    for axis, length in zip((-3, -2), sizes.astype(int).tolist(), strict=True):
        scale = np.float32(pixels.shape[axis]) / np.float32(length)
        centres = (np.arange(length, dtype=np.float32) + np.float32(0.5)) * scale
        if method == "nearest":
            pixels = pixels.take(centres.astype(int), axis, mode="clip")
        elif method == "area":
            edges = np.arange(length + 1)[:, None] * float(scale)
            shares = np.diff(np.clip(edges - np.arange(pixels.shape[axis]), 0, 1), axis=0) / float(scale)
            pixels = np.moveaxis(
                np.moveaxis(pixels, axis, -1) @ shares.T.astype(np.float32), -1, axis
            ).astype(np.float32)
        else:
            pixels = _filtered(pixels, axis, centres, method, max(float(scale), 1) if antialias else 1)
    return tensor(pixels)


def resize_as_version_1(
    images: Any,
    size: Any,
    method: Any = "bilinear",
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """TensorFlow 1's resizing, which samples at the pixels' corners. It is bilinear or nearest."""
    pixels, method = np.asarray(tensor(images)), {0: "bilinear", 1: "nearest", 3: "area"}.get(method, method)
    if method == "area" and not align_corners:
        return resize(images, size, method, preserve_aspect_ratio)
    if method not in ("bilinear", "nearest"):
        raise ValueError(f"method must be bilinear or nearest, not {method!r}. tf.image.resize has others.")
    sizes = resize(pixels[..., :0], size, "nearest", preserve_aspect_ratio).shape[-3:-1]
    for axis, length in zip((-3, -2), sizes, strict=True):
        present, less = pixels.shape[axis], int(align_corners and length > 1)
        places = np.arange(length, dtype=np.float32) * (
            np.float32(present - less) / np.float32(length - less)
        )
        below = (places + np.float32(0.5 * (less and method == "nearest"))).astype(int)
        taken = pixels.take(below, axis, mode="clip")
        if method == "bilinear":
            share = (places - below).astype(np.float32).reshape(-1, *[1] * (-1 - axis))
            taken = taken.astype(np.float32)
            taken += (pixels.take(below + 1, axis, mode="clip").astype(np.float32) - taken) * share
        pixels = taken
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
