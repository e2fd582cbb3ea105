"""`tf.data`."""

from ._advice import module_getattr as _module_getattr
from ._dataset import AUTOTUNE, TFRecordDataset

__all__ = ["AUTOTUNE", "TFRecordDataset"]
__getattr__ = _module_getattr("tf.data", __all__)
