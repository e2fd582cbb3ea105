"""`tf.sparse`."""

from ._advice import module_getattr as _module_getattr
from ._composites import SparseTensor
from ._operations import to_dense

__all__ = [
    "SparseTensor", "to_dense",
]  # fmt: skip
__getattr__ = _module_getattr("tf.sparse", __all__)
