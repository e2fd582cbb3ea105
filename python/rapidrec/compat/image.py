"""`tf.image`."""

from ._advice import module_getattr as _module_getattr
from ._images import decode_image, decode_jpeg, decode_png, resize

__all__ = ["decode_image", "decode_jpeg", "decode_png", "resize"]
__getattr__ = _module_getattr("tf.image", __all__)
