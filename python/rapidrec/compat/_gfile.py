"""`tf.io.gfile`."""

from ._advice import module_getattr as _module_getattr
from ._files import glob

__all__ = ["glob"]
__getattr__ = _module_getattr("tf.io.gfile", __all__)
