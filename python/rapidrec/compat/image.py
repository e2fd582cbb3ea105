"""`tf.image`."""

from ._advice import refusing as _refusing
from ._images import decode_image, decode_jpeg, decode_png, resize

__all__ = ["decode_image", "decode_jpeg", "decode_png", "resize"]
__getattr__ = _refusing("tf.image", __all__)
