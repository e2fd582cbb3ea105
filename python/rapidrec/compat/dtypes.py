"""`tf.dtypes`."""

from ._advice import module_getattr as _module_getattr
from ._operations import cast, saturate_cast
from ._tensor import DType, as_dtype

bool = DType.bool
int8, int16, int32, int64 = DType.int8, DType.int16, DType.int32, DType.int64
uint8, uint16, uint32, uint64 = DType.uint8, DType.uint16, DType.uint32, DType.uint64
bfloat16, float16, float32, float64 = DType.bfloat16, DType.float16, DType.float32, DType.float64
complex64, complex128 = DType.complex64, DType.complex128
half, double = float16, float64
string = DType.string

__all__ = [
    "DType",
    "as_dtype",
    "bfloat16",
    "bool",
    "cast",
    "complex64",
    "complex128",
    "double",
    "float16",
    "float32",
    "float64",
    "half",
    "int8",
    "int16",
    "int32",
    "int64",
    "saturate_cast",
    "string",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]  # fmt: skip
__getattr__ = _module_getattr("tf.dtypes", __all__)
