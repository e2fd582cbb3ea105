"""`tf.io.gfile`."""

from ._advice import refusing as _refusing
from ._files import glob

__all__ = ["glob"]
__getattr__ = _refusing("tf.io.gfile", __all__)
