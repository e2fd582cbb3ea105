"""`tf.io`."""

from . import _gfile
from ._advice import module_getattr as _module_getattr
from ._advice import named as _named
from ._advice import namespace as _namespace
from ._arrays import decode_raw, parse_tensor, serialize_tensor
from ._features import FixedLenFeature, FixedLenSequenceFeature, RaggedFeature, SparseFeature, VarLenFeature
from ._files import (
    TFRecordCompressionType,
    TFRecordOptions,
    TFRecordWriter,
    matching_files,
    read_file,
    tf_record_iterator,
    write_file,
)
from ._images import decode_image, decode_jpeg, decode_png, encode_jpeg, encode_png
from ._parsing import (
    parse_example,
    parse_sequence_example,
    parse_single_example,
    parse_single_sequence_example,
)
from ._text import decode_csv

gfile = _namespace(
    "tf.io.gfile",
    **_named(_gfile, "GFile copy exists glob isdir listdir makedirs mkdir remove rename rmtree stat walk"),
)

__all__ = [
    "FixedLenFeature", "FixedLenSequenceFeature", "RaggedFeature", "SparseFeature",
    "TFRecordCompressionType", "TFRecordOptions", "TFRecordWriter", "VarLenFeature", "decode_csv",
    "decode_image", "decode_jpeg", "decode_png", "decode_raw", "encode_jpeg", "encode_png", "gfile",
    "matching_files", "parse_example", "parse_sequence_example", "parse_single_example",
    "parse_single_sequence_example", "parse_tensor", "read_file", "serialize_tensor",
    "tf_record_iterator", "write_file",
]  # fmt: skip
__getattr__ = _module_getattr("tf.io", __all__)
