"""`tf.sparse`."""

from ._advice import refusing as _refusing
from ._operations import to_dense

__all__ = ["to_dense"]
__getattr__ = _refusing("tf.sparse", __all__)
