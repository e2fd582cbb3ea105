"""`tf.sparse`."""

from ._advice import module_getattr as _module_getattr
from ._operations import to_dense

__all__ = ["to_dense"]
__getattr__ = _module_getattr("tf.sparse", __all__)
