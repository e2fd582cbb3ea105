"""The spec of an image, and of the region that it shows."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any

import numpy as np

from .. import _native
from .._util.arguments import whole_number
from .._util.errors import warn
from .specs import Derived, Media, dtype_name

_MAX_PIXELS = 2**27
_MAX_ASPECT = 10**6
_CHOICES = {
    "resize": (None, "stretch", "center_crop", "random_crop", "pad"),
    "interpolation": ("bilinear", "bicubic", "nearest"),
    "palette": ("colors", "indices"),
    "layout": ("HWC", "CHW"),
}
# The resize that each of these arguments belongs to.
_RESIZE_OF = {"area": "random_crop", "aspect": "random_crop", "crop_fraction": "center_crop"}


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Image(Media):
    """A JPEG, PNG, BMP, GIF or WebP. Its column is one array for the batch, or a list if there is no size.

    Args:
        size: `(height, width)`, or one number for a square. With None, each image keeps its size.
        channels: 1, 3 or 4. The default is 3, or 1 for indices. Images are converted if needed. With None,
            each image keeps its channels, and `size` must be None too.
        resize: "stretch", "center_crop", "random_crop" or "pad". Without it, another size is an error.
        random_flip: Whether to mirror half of the images.
        fast: Whether to decode a JPEG at a smaller scale before shrinking it. This is inexact.
        format: The format in which arrays are written: "png" or "jpeg".
        dtype: "uint8"; "uint16" for the full depth of a PNG; or "float32", stored as an RGBA PNG.
        area: For "random_crop", the range of the crop's area, as a fraction of the image's.
        aspect: For "random_crop", the range of the crop's width divided by its height.
        crop_fraction: For "center_crop". With the size 224, 0.875 means "resize to 256, then crop 224".
        interpolation: "bilinear", "bicubic" or "nearest". The default is bilinear, or nearest for indices.
        palette: "colors", or "indices" to read a mask's class numbers.
        layout: "HWC" for `(height, width, channels)`, or "CHW" for `(channels, height, width)`.
        mean: One number, or one for each channel. The result is float32: `(pixel / 255 - mean) / std`.
        std: The same for the divisor. If only one of the two is given, the other changes nothing.
        region_key: The key of a further float32 column, which says what the result shows of the stored
            image: `(top, left, height, width, flipped)`, in stored pixels.
    """

    size: tuple[int, int] | None = None
    channels: int | None = 3
    resize: str | None = None
    random_flip: bool = False
    fast: bool = False
    format: str = "png"
    dtype: str = "uint8"
    area: tuple[float, float] = (0.08, 1.0)
    aspect: tuple[float, float] = (3 / 4, 4 / 3)
    crop_fraction: float = 1.0
    interpolation: str = "bilinear"
    palette: str = "colors"
    layout: str = "HWC"
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    region_key: str | None = None

    def __init__(
        self,
        size: Any = None,
        channels: int | EllipsisType | None = ...,
        resize: str | None = None,
        *,
        random_flip: bool = False,
        fast: bool = False,
        format: str = "png",
        dtype: Any = "uint8",
        area: Sequence[float] = (0.08, 1),
        aspect: Sequence[float] = (3 / 4, 4 / 3),
        crop_fraction: float = 1,
        interpolation: str | None = None,
        palette: str = "colors",
        layout: str = "HWC",
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        region_key: str | None = None,
        key: str | None = None,
    ) -> None:
        self._set_key(key)
        if channels is ...:
            channels = 1 if palette == "indices" else 3
        if interpolation is None:
            interpolation = "nearest" if palette == "indices" else "bilinear"
        self._set(size=_image_size(size), resize=resize, random_flip=bool(random_flip), fast=bool(fast))
        self._set(format=str(format).lower().replace("jpg", "jpeg"), dtype=dtype_name(dtype))
        self._set(channels=None if channels is None else whole_number("channels", channels))
        self._set(area=_range("area", area, 1), aspect=_range("aspect", aspect, _MAX_ASPECT))
        self._set(interpolation=interpolation, palette=palette, layout=layout, region_key=region_key)
        self._set(mean=_per_channel("mean", mean, self.channels), std=_per_channel("std", std, self.channels))
        if not (isinstance(crop_fraction, numbers.Real) and 1e-6 <= float(crop_fraction) <= 1):
            raise ValueError(f"crop_fraction must be above 0 and at most 1, not {crop_fraction!r}")
        self._set(crop_fraction=float(crop_fraction))
        if self.channels not in (1, 3, 4) and (self.channels or self.size):
            raise ValueError(f"channels must be 1, 3 or 4, or None if there is no size; not {channels}")
        if region_key is not None and not isinstance(region_key, str):
            raise TypeError(f"region_key must be the key of a new column, not {region_key!r}")
        self._check_choices()
        self._settle_normalization()
        self._check_values()

    def _check_choices(self) -> None:
        for name, choices in _CHOICES.items():
            if (given := getattr(self, name)) not in choices:
                *others, last = map(repr, filter(None, choices))
                raise ValueError(f"{name} must be {', '.join(others)} or {last}, not {given!r}")
        if self.resize and not self.size:
            raise ValueError("resize needs a size")
        for name, resize in _RESIZE_OF.items():
            if self.resize != resize and getattr(self, name) != getattr(Image, name):
                raise ValueError(f"{name} needs resize={resize!r}")

    def _settle_normalization(self) -> None:
        if self._mean_and_std is None:
            return
        if self.std and min(self.std) <= 0:
            raise ValueError(f"std must be above 0, not {self.std}")
        if self.mean and max(self.mean) > 1:
            warn(f"mean is subtracted from pixel / 255, but it is {self.mean}. Divide mean and std by 255.")
        if self.dtype == "float32" and self.channels == 1:
            raise ValueError(
                "with one channel, dtype='float32' means a PNG that stores floats, which takes no mean or "
                "std. Leave dtype out: mean and std give float32 anyway."
            )
        if self.dtype == "float32":
            self._set(dtype="uint8")

    def _check_values(self) -> None:
        if self.format not in ("png", "jpeg") or (self.format == "jpeg" and self.dtype != "uint8"):
            raise ValueError(f"format must be 'png', or 'jpeg' if the dtype is uint8; not {self.format!r}")
        if self.dtype not in ("uint8", "uint16") and (self.dtype, self.channels) != ("float32", 1):
            raise ValueError(
                f"an image holds uint8, uint16, or one channel of float32; not {self.channels} of "
                f"{self.dtype}. To get floats from 0 to 1, give mean=0."
            )
        if self.palette != "indices":
            return
        conflicts = {
            f"channels={self.channels}": self.channels not in (1, None),
            f"interpolation={self.interpolation!r}": self.interpolation != "nearest",
            "format='jpeg'": self.format == "jpeg",
            "dtype='float32'": self.dtype == "float32",
            "mean or std": self._mean_and_std is not None,
        }
        if conflict := next((name for name, applies in conflicts.items() if applies), None):
            raise ValueError(f"palette='indices' gives class numbers, which {conflict} would not keep")
        self._set(channels=1)

    @property
    def _mean_and_std(self) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
        """Each is repeated to four values."""
        if self.mean is None and self.std is None:
            return None
        return (4 * (self.mean or (0.0,)))[:4], (4 * (self.std or (1.0,)))[:4]

    @property
    def _element(self) -> str:
        return self.dtype if self._mean_and_std is None else "float32"

    @property
    def _pattern(self) -> tuple[int | None, ...]:
        size = self.size or (None, None)
        return (self.channels, *size) if self.layout == "CHW" else (*size, self.channels)

    @property
    def _is_random(self) -> bool:
        return self.random_flip or self.resize == "random_crop"

    def _derived(self, key: str) -> dict[str, Derived]:
        return {} if self.region_key is None else {self.region_key: Region(key, self)}

    def _codec(self) -> _native.Codec:
        return _native.Codec.image(self)


@dataclass(frozen=True, eq=False, repr=False)
class Region(Derived):
    """The column that an image's `region_key` adds. It is computed from the same header and seed."""

    image: Image

    @property
    def _element(self) -> str:
        return "float32"

    @property
    def _pattern(self) -> tuple[int, ...]:
        return (5,)

    @property
    def _is_random(self) -> bool:
        return self.image._is_random

    def _codec(self) -> _native.Codec:
        return _native.Codec.region(self.image)


def _image_size(size: Any) -> tuple[int, int] | None:
    if size is None:
        return None
    sizes = (size, size) if np.isscalar(size) else tuple(size)
    if len(sizes) != 2:
        raise ValueError(f"size must be (height, width), not {size!r}. Give the channels separately.")
    height, width = (whole_number("each number in size", each) for each in sizes)
    if height * width > _MAX_PIXELS:
        raise ValueError(f"the size {size} is past the limit of 2**27 pixels")
    return height, width


def _finite_numbers(given: Any) -> tuple[float, ...]:
    """The result is empty if `given` holds anything else."""
    values = np.asarray(given, dtype=object).ravel().tolist()
    is_valid = all(isinstance(each, numbers.Real) and math.isfinite(each) for each in values)
    return tuple(map(float, values)) if is_valid else ()


def _range(name: str, given: Any, limit: float) -> tuple[float, ...]:
    ends = _finite_numbers(given)
    if len(ends) != 2 or not 0 <= ends[0] <= ends[1] <= limit or ends[name == "area"] < 1e-6:
        raise ValueError(f"{name} must be (low, high), with 0 < low <= high <= {limit}; not {given!r}")
    return ends


def _per_channel(name: str, given: Any, channels: int | None) -> tuple[float, ...] | None:
    if given is None:
        return None
    if len(values := _finite_numbers(given)) not in (1, channels):
        each = f", or one for each of the {channels} channels" if channels else " if channels is None"
        raise ValueError(f"{name} must be one finite number{each}; not {given!r}")
    return values
