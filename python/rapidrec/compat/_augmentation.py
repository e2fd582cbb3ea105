"""Flipping, cropping and recolouring an image, or a batch of images. The channels come last."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._columns import Array
from .._util.errors import SchemaError
from ._images import resize
from ._operations import saturate_cast
from ._random import generator
from ._tensor import DType, Tensor, as_dtype, tensor

_LUMA = np.array([0.2989, 0.5870, 0.1140], np.float32)


def _pixels(image: Any) -> Array:
    pixels = np.asarray(tensor(image))
    if pixels.ndim not in (3, 4):
        raise ValueError(f"an image has 3 dimensions and a batch has 4, but the shape is {pixels.shape}")
    return pixels


def flip_left_right(image: Any) -> Tensor:
    """Reverses the columns."""
    return tensor(np.flip(_pixels(image), -2))


def flip_up_down(image: Any) -> Tensor:
    """Reverses the rows."""
    return tensor(np.flip(_pixels(image), -3))


def _random_flip(image: Any, axis: int, seed: Any) -> Tensor:
    pixels = _pixels(image)
    is_flipped = generator(seed).random((*pixels.shape[:-3], 1, 1, 1)) < 0.5
    return tensor(np.where(is_flipped, np.flip(pixels, axis), pixels))


def random_flip_left_right(image: Any, seed: Any = None) -> Tensor:
    """Reverses the columns of half the images."""
    return _random_flip(image, -2, seed)


def random_flip_up_down(image: Any, seed: Any = None) -> Tensor:
    """Reverses the rows of half the images."""
    return _random_flip(image, -3, seed)


def rot90(image: Any, k: Any = 1, name: str | None = None) -> Tensor:
    """Turns by `k` right angles, counter-clockwise."""
    return tensor(np.rot90(_pixels(image), int(k), (-3, -2)))


def transpose(image: Any, name: str | None = None) -> Tensor:
    """Swaps the rows and the columns."""
    return tensor(_pixels(image).swapaxes(-3, -2))


def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """The box of the target size at the offset."""
    pixels, (top, left, height, width) = (
        _pixels(image),
        map(int, (offset_height, offset_width, target_height, target_width)),
    )
    if (
        min(
            top, left, height - 1, width - 1, pixels.shape[-3] - top - height, pixels.shape[-2] - left - width
        )
        < 0
    ):
        raise SchemaError(
            f"a box of {height}x{width} at ({top}, {left}) is not inside an image of {pixels.shape}"
        )
    return tensor(pixels[..., top : top + height, left : left + width, :])


def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """Puts the image at the offset, in zeros of the target size."""
    pixels = _pixels(image)
    padded = np.zeros(
        (*pixels.shape[:-3], int(target_height), int(target_width), pixels.shape[-1]), pixels.dtype
    )
    np.asarray(crop_to_bounding_box(padded, offset_height, offset_width, *pixels.shape[-3:-1]))[...] = pixels
    return tensor(padded)


def central_crop(image: Any, central_fraction: Any) -> Tensor:
    """Keeps that fraction of the height and of the width."""
    if not 0 < (fraction := float(central_fraction)) <= 1:
        raise ValueError(f"central_fraction must be above 0 and at most 1, not {fraction}")
    height, width = _pixels(image).shape[-3:-1]
    top, left = (int((side - side * fraction) / 2) for side in (height, width))
    return crop_to_bounding_box(image, top, left, height - 2 * top, width - 2 * left)


def random_crop(value: Any, size: Any, seed: Any = None, name: str | None = None) -> Tensor:
    """A block of `size`, which has an entry for every dimension, at a random place."""
    array, sizes = np.asarray(tensor(value)), np.array([int(each) for each in size])
    if len(sizes) != array.ndim or (sizes > array.shape).any():
        raise SchemaError(f"a crop of {sizes.tolist()} does not fit the shape {array.shape}")
    # Each dimension takes one draw, so that an image and a mask with fewer channels stay in step.
    starts = (generator(seed).random(len(sizes)) * (array.shape - sizes + 1)).astype(int)
    return tensor(array[tuple(map(slice, starts, starts + sizes))])


def resize_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Tensor:
    """Crops or pads evenly on all sides."""
    present, target = np.array(_pixels(image).shape[-3:-1]), np.array([int(target_height), int(target_width)])
    (top, left), (height, width) = np.maximum(present - target, 0) // 2, np.minimum(present, target)
    above, before = np.maximum(target - present, 0) // 2
    return pad_to_bounding_box(crop_to_bounding_box(image, top, left, height, width), above, before, *target)


def resize_with_pad(
    image: Any, target_height: Any, target_width: Any, method: str = "bilinear", antialias: bool = False
) -> Tensor:
    """Resizes to fit the target size with the same aspect, and pads the rest with zeros."""
    present, target = (
        np.array(_pixels(image).shape[-3:-1], np.float32),
        np.array([target_height, target_width], np.float32),
    )
    exact = present / (present / target).max()
    above, before = np.maximum(np.floor((target - exact) / 2), 0)
    return pad_to_bounding_box(
        resize(image, np.floor(exact), method, False, antialias), above, before, *target
    )


def convert_image_dtype(image: Any, dtype: Any, saturate: bool = False, name: str | None = None) -> Tensor:
    """Scales between the range of an integer dtype and floats from 0 to 1."""
    pixels, wanted = np.asarray(tensor(image)), as_dtype(dtype)
    present = as_dtype(pixels.dtype)
    if present is wanted or (present.is_floating and wanted.is_floating):
        return tensor(pixels.astype(wanted.dtype, copy=False))
    if wanted.is_floating:
        return tensor(pixels.astype(wanted.dtype) * wanted.as_numpy_dtype(1 / present.max))
    if present.is_floating:
        pixels = pixels * present.as_numpy_dtype(wanted.max + 0.5)
    elif present.max > wanted.max:
        pixels = pixels // present.as_numpy_dtype((present.max + 1) // (wanted.max + 1))
    else:
        pixels = np.asarray(saturate_cast(pixels, wanted) if saturate else pixels.astype(wanted.dtype))
        return tensor(pixels * wanted.as_numpy_dtype((wanted.max + 1) // (present.max + 1)))
    return saturate_cast(pixels, wanted) if saturate else tensor(pixels.astype(wanted.dtype))


def _as_floats(image: Any, change: Callable[[Array], Array], saturate: bool) -> Tensor:
    dtype = tensor(image).dtype
    floats = np.asarray(convert_image_dtype(image, dtype if dtype.name == "float16" else DType.float32))
    return convert_image_dtype(change(floats).astype(floats.dtype, copy=False), dtype, saturate)


def adjust_brightness(image: Any, delta: Any) -> Tensor:
    """Adds `delta`, on the scale from 0 to 1."""
    return _as_floats(image, lambda pixels: pixels + pixels.dtype.type(delta), True)


def adjust_contrast(images: Any, contrast_factor: Any) -> Tensor:
    """Scales each channel's distance from its mean."""

    def change(pixels: Array) -> Any:
        mean = pixels.mean((-3, -2), np.float64, keepdims=True).astype(pixels.dtype)
        return (pixels - mean) * np.float32(contrast_factor) + mean

    return _as_floats(images, change, True)


def _check_is_rgb(pixels: Array) -> None:
    if pixels.shape[-1:] != (3,):
        raise SchemaError(f"the image must have 3 channels, but its shape is {pixels.shape}")


def adjust_saturation(image: Any, saturation_factor: Any, name: str | None = None) -> Tensor:
    """Scales the saturation of HSV, up to 1."""

    def change(pixels: Array) -> Any:
        _check_is_rgb(pixels)
        value = pixels.max(-1, keepdims=True)
        spread = value - pixels.min(-1, keepdims=True)
        # Hue and value stay the same if each channel's distance below the value is scaled.
        scale = np.clip(spread * np.float32(saturation_factor), 0, np.maximum(value, 0)) / np.where(
            spread > 0, spread, 1
        )
        return value - (value - pixels) * scale

    return _as_floats(image, change, False)


def adjust_hue(image: Any, delta: Any, name: str | None = None) -> Tensor:
    """Turns the hue by `delta` of a full circle."""

    def change(pixels: Array) -> Any:
        _check_is_rgb(pixels)
        (red, green, blue), value = np.moveaxis(pixels, -1, 0), pixels.max(-1)
        spread = value - pixels.min(-1)
        offsets = np.select(
            [value == red, value == green], [green - blue, blue - red + 2 * spread], red - green + 4 * spread
        )
        sixths = offsets / np.where(spread > 0, spread, 1) + 6 * np.float32(delta)
        places = (sixths[..., None] + np.array([5, 3, 1], np.float32)) % 6
        return value[..., None] - spread[..., None] * np.clip(np.minimum(places, 4 - places), 0, 1)

    return _as_floats(image, change, False)


def _between(lower: Any, upper: Any, seed: Any) -> float:
    if not 0 <= lower < upper:
        raise ValueError(f"lower must be at least 0 and below upper, but they are {lower} and {upper}")
    return float(generator(seed).uniform(lower, upper))


def random_brightness(image: Any, max_delta: Any, seed: Any = None) -> Tensor:
    """`adjust_brightness` by a delta from `-max_delta` to `max_delta`."""
    return adjust_brightness(image, generator(seed).uniform(-max_delta, max_delta))


def random_hue(image: Any, max_delta: Any, seed: Any = None) -> Tensor:
    """`adjust_hue` by a delta from `-max_delta` to `max_delta`."""
    return adjust_hue(image, generator(seed).uniform(-max_delta, max_delta))


def random_contrast(image: Any, lower: Any, upper: Any, seed: Any = None) -> Tensor:
    """`adjust_contrast` by a factor from `lower` to `upper`."""
    return adjust_contrast(image, _between(lower, upper, seed))


def random_saturation(image: Any, lower: Any, upper: Any, seed: Any = None) -> Tensor:
    """`adjust_saturation` by a factor from `lower` to `upper`."""
    return adjust_saturation(image, _between(lower, upper, seed))


def rgb_to_grayscale(images: Any, name: str | None = None) -> Tensor:
    """The luma, as one channel."""
    return _as_floats(images, lambda pixels: (pixels @ _LUMA)[..., None], False)


def grayscale_to_rgb(images: Any, name: str | None = None) -> Tensor:
    """Repeats the only channel three times."""
    if (pixels := np.asarray(tensor(images))).shape[-1:] != (1,):
        raise ValueError(f"the image must have 1 channel, but its shape is {pixels.shape}")
    return tensor(pixels.repeat(3, -1))


def per_image_standardization(image: Any) -> Tensor:
    """Gives each image a mean of 0 and a deviation of 1, as float32."""
    pixels, axes = _pixels(image).astype(np.float32), (-3, -2, -1)
    deviation = np.maximum(pixels.std(axes, keepdims=True), np.float32(np.prod(pixels.shape[-3:]) ** -0.5))
    return tensor((pixels - pixels.mean(axes, keepdims=True)) / deviation)
