"""`tf.random`."""

from ._advice import module_getattr as _module_getattr
from ._random import normal, set_seed, shuffle, uniform

__all__ = [
    "normal", "set_seed", "shuffle", "uniform",
]  # fmt: skip
__getattr__ = _module_getattr("tf.random", __all__)
