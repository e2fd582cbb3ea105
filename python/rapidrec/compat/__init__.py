"""The TFRecord API of TensorFlow 2, without TensorFlow: `from rapidrec import compat as tf`."""

from . import data, image, io, sparse, train
from ._advice import module_getattr as _module_getattr
from ._operations import cast, constant, reshape
from ._tensor import DType as _DType

bool = _DType.bool
int8, int16, int32, int64 = _DType.int8, _DType.int16, _DType.int32, _DType.int64
uint8, uint16, uint32, uint64 = _DType.uint8, _DType.uint16, _DType.uint32, _DType.uint64
bfloat16, float16, float32, float64 = _DType.bfloat16, _DType.float16, _DType.float32, _DType.float64
complex64, complex128 = _DType.complex64, _DType.complex128
half, double = float16, float64
string = _DType.string

__all__ = [
    "bfloat16", "bool", "cast", "complex64", "complex128", "constant", "data", "double", "float16", "float32",
    "float64", "half", "image", "int8", "int16", "int32", "int64", "io", "reshape", "sparse", "string",
    "train", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip
__getattr__ = _module_getattr("tf", __all__)
