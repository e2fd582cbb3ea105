"""`tf.image`."""

from typing import Any as _Any

from ._advice import module_getattr as _module_getattr
from ._augmentation import (
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
    central_crop,
    convert_image_dtype,
    crop_to_bounding_box,
    flip_left_right,
    flip_up_down,
    grayscale_to_rgb,
    pad_to_bounding_box,
    per_image_standardization,
    random_brightness,
    random_contrast,
    random_crop,
    random_flip_left_right,
    random_flip_up_down,
    random_hue,
    random_saturation,
    resize_with_crop_or_pad,
    resize_with_pad,
    rgb_to_grayscale,
    rot90,
    transpose,
)
from ._images import ResizeMethod, decode_image, decode_jpeg, decode_png, encode_jpeg, encode_png, resize
from ._images import resize_as_version_1 as resize_images

resize_image_with_crop_or_pad = resize_with_crop_or_pad


def resize_bilinear(images: _Any, size: _Any, align_corners: bool = False, name: str | None = None) -> _Any:
    """`resize_images` with that method."""
    return resize_images(images, size, "bilinear", align_corners)


def resize_nearest_neighbor(
    images: _Any, size: _Any, align_corners: bool = False, name: str | None = None
) -> _Any:
    """`resize_images` with that method."""
    return resize_images(images, size, "nearest", align_corners)


__all__ = [
    "ResizeMethod", "adjust_brightness", "adjust_contrast", "adjust_hue", "adjust_saturation",
    "central_crop", "convert_image_dtype", "crop_to_bounding_box", "decode_image", "decode_jpeg",
    "decode_png", "encode_jpeg", "encode_png", "flip_left_right", "flip_up_down", "grayscale_to_rgb",
    "pad_to_bounding_box", "per_image_standardization", "random_brightness", "random_contrast",
    "random_crop", "random_flip_left_right", "random_flip_up_down", "random_hue", "random_saturation",
    "resize", "resize_bilinear", "resize_image_with_crop_or_pad", "resize_images",
    "resize_nearest_neighbor", "resize_with_crop_or_pad", "resize_with_pad", "rgb_to_grayscale", "rot90",
    "transpose",
]  # fmt: skip
__getattr__ = _module_getattr("tf.image", __all__)
