"""Detecting what a byte string holds, and abbreviating values for display."""

import re
from typing import Any

import numpy as np

from .. import _native
from .._columns import BytesArray
from .._columns.decoder import decode_arrays
from .._columns.text import as_float64, as_text
from .._schema.media import Tensor
from .._util.errors import Error
from .output import byte_size

# The keys are the values of TensorFlow's DataType enum.
_TENSOR_DTYPES = {
    **dict(
        enumerate(
            ["float32", "float64", "int32", "uint8", "int16", "int8", "bytes", "complex64", "int64", "bool"],
            1,
        )
    ),
    17: "uint16",
    18: "complex128",
    19: "float16",
    22: "uint32",
    23: "uint64",
}
_MAX_SHOWN = 6


def tensor_in(value: bytes) -> tuple[str, tuple[int, ...]] | None:
    """The dtype and the shape, if `value` is a serialized tensor."""
    if not re.match(rb"(?s)\x08.\x12", value) or not (dtype := _TENSOR_DTYPES.get(value[1])):
        return None
    try:
        return dtype, decode_arrays(Tensor(dtype), _native.Strings([value]))[0].shape
    except Error:
        return None


def content_of(value: bytes) -> str:
    """One of tensor, text and binary, or the name of a file format."""
    if tensor_in(value):
        return "tensor"
    return "text" if as_text(value) is not None else _native.format_of(value) or "binary"


def float64_hint(key: str, values: Any) -> str:
    if not isinstance(values, BytesArray) or (numbers := as_float64(values._flat())) is None:
        return ""
    return f" ({float(numbers[0])!r} with --type {key}=float64)"


def brief(value: Any, limit: int = _MAX_SHOWN) -> str:
    if isinstance(value, bytes | str):
        return _brief_bytes(value.encode() if isinstance(value, str) else value, 12 * limit)
    if value is None or isinstance(value, np.generic):
        return str(value)
    items = [brief(item, max(limit // 2, 2)) for item in value[:limit]]
    return f"[{', '.join(items)}{f', ... {len(value)} values' if len(value) > limit else ''}]"


def _brief_bytes(value: bytes, limit: int) -> str:
    match content := content_of(value):
        case "text":
            text = value.decode()
            return repr(text[:limit]) + ("..." if len(text) > limit else "")
        case "binary":
            start = value[: limit // 4].hex() + ("..." if len(value) > limit // 4 else "")
            return f"<{byte_size(len(value))}: {start}>"
        case "tensor":
            return "<tensor of {}, shape {}>".format(*tensor_in(value) or ())
    return f"<{content}, {byte_size(len(value))}>"
