"""Decoding and encoding arrays that are stored as byte strings."""

import functools
from typing import Any

import numpy as np

from .. import _native
from .._columns import ArrayList
from .._columns.decoder import decode_arrays
from .._columns.pack import Packer
from .._schema.media import Tensor as TensorSpec
from .._util.errors import SchemaError
from ._tensor import DType, Tensor, as_dtype, one_string, strings_of
from ._tensor import tensor as as_tensor


def decode_raw(
    input_bytes: Any,
    out_type: Any,
    little_endian: bool = True,
    fixed_length: Any = None,
    name: str | None = None,
) -> Tensor:
    """Reinterprets the bytes of each string as numbers of `out_type`, in a new last dimension.

    With `fixed_length`, each string is first truncated or zero-padded to that number of bytes.
    """
    strings, wanted = strings_of(input_bytes, "input_bytes"), as_dtype(out_type)
    if wanted in (DType.string, DType.uint32, DType.uint64):
        raise SchemaError(f"as in TensorFlow, decode_raw does not support {wanted!r}: see rapidrec.Raw")
    rows, dtype = strings.ravel().tolist(), wanted.dtype
    if fixed_length is not None:
        if (length := int(fixed_length)) <= 0:
            raise SchemaError(f"fixed_length must be above 0, not {length}")
        rows = [row[:length].ljust(length, b"\0") for row in rows]
    lengths = sorted(set(map(len, rows))) or [int(fixed_length or 0)]
    if len(lengths) > 1:
        raise SchemaError(f"the strings have from {lengths[0]} to {lengths[-1]} bytes. Give a fixed_length.")
    if lengths[0] % dtype.itemsize:
        raise SchemaError(
            f"{lengths[0]} bytes is not a multiple of the size of {wanted!r}. Check the out_type."
        )
    memory = np.frombuffer(bytearray().join(rows), np.uint8)
    if not little_endian:
        memory = memory.reshape(-1, dtype.itemsize // (1 + (dtype.kind == "c")))[:, ::-1].ravel()
    values = memory != 0 if wanted is DType.bool else memory.view(dtype)
    return as_tensor(values.reshape(*strings.shape, lengths[0] // dtype.itemsize))


@functools.cache
def _spec(dtype: DType) -> TensorSpec:
    return TensorSpec(dtype.name)


def serialize_tensor(tensor: Any, name: str | None = None) -> Tensor:
    """Serializes a tensor's dtype, shape and values into one string, a `TensorProto`."""
    array = np.asarray(as_tensor(tensor))
    return as_tensor(Packer(_spec(as_dtype(array.dtype))).pack(ArrayList([array]))[0])


def parse_tensor(serialized: Any, out_type: Any, name: str | None = None) -> Tensor:
    """Parses a string from `serialize_tensor` back into a tensor of `out_type`."""
    stored = _native.Strings([one_string(serialized, "serialized")])
    return as_tensor(decode_arrays(_spec(as_dtype(out_type)), stored)[0])
