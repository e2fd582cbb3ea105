"""`tf.ragged`."""

from ._advice import module_getattr as _module_getattr
from ._operations import ragged_constant as constant

__all__ = [
    "constant",
]  # fmt: skip
__getattr__ = _module_getattr("tf.ragged", __all__)
