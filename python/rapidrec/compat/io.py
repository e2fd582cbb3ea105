"""`tf.io`."""

from . import _gfile as gfile
from ._advice import module_getattr as _module_getattr
from ._arrays import decode_raw, parse_tensor, serialize_tensor
from ._features import FixedLenFeature, FixedLenSequenceFeature, RaggedFeature, SparseFeature, VarLenFeature
from ._files import TFRecordOptions, TFRecordWriter, read_file
from ._images import decode_image, decode_jpeg, decode_png
from ._parsing import (
    parse_example,
    parse_sequence_example,
    parse_single_example,
    parse_single_sequence_example,
)

__all__ = [
    "FixedLenFeature",
    "FixedLenSequenceFeature",
    "RaggedFeature",
    "SparseFeature",
    "TFRecordOptions",
    "TFRecordWriter",
    "VarLenFeature",
    "decode_image",
    "decode_jpeg",
    "decode_png",
    "decode_raw",
    "gfile",
    "parse_example",
    "parse_sequence_example",
    "parse_single_example",
    "parse_single_sequence_example",
    "parse_tensor",
    "read_file",
    "serialize_tensor",
]
__getattr__ = _module_getattr("tf.io", __all__)
