"""`tf.data`."""

from ._advice import refusing as _refusing
from ._dataset import AUTOTUNE, TFRecordDataset

__all__ = ["AUTOTUNE", "TFRecordDataset"]
__getattr__ = _refusing("tf.data", __all__)
