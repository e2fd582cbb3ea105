"""Dtypes, and arrays that behave as eager tensors do."""

import builtins
import enum
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _native
from .._columns import BytesArray
from .._util.extras import require


class DType(enum.Enum):
    """The type of a tensor's elements. It equals the NumPy dtype that holds them."""

    bool = "bool"
    int8, int16, int32, int64 = "int8", "int16", "int32", "int64"
    uint8, uint16, uint32, uint64 = "uint8", "uint16", "uint32", "uint64"
    bfloat16, float16, float32, float64 = "bfloat16", "float16", "float32", "float64"
    complex64, complex128 = "complex64", "complex128"
    string = "object"

    @property
    def dtype(self) -> Any:
        """The NumPy dtype. NumPy accepts any object with this attribute as a dtype."""
        return np.dtype(require("ml_dtypes", "bfloat16").bfloat16 if self is DType.bfloat16 else self.value)

    @property
    def as_numpy_dtype(self) -> Any:
        return self.dtype.type

    def __eq__(self, other: object) -> builtins.bool:
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: '{self.name}'>"


def as_dtype(dtype: Any) -> DType:
    if isinstance(dtype, DType):
        return dtype
    name = getattr(dtype, "name", dtype)
    if not (isinstance(name, str) and name in DType.__members__):
        resolved = np.dtype("V" if dtype is None else dtype)
        name = "string" if resolved.kind in "OSUT" else resolved.name
    if name not in DType.__members__:
        raise TypeError(f"expected a dtype such as tf.int64, not {dtype!r}")
    return DType[name]


class Shape(tuple[Any, ...]):
    __slots__ = ()

    def as_list(self) -> list[Any]:
        return list(self)

    @property
    def rank(self) -> int:
        return len(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


def _not_in_place(self: Any, other: Any) -> Any:
    """Tensors are immutable, so `x /= 255` makes a new one, perhaps of another dtype."""
    return NotImplemented


class Tensor(np.ndarray[Any, Any]):
    """A NumPy array with `.numpy()`, whose scalars are tensors too. Strings are `bytes` objects."""

    def numpy(self) -> Any:
        """The value as a plain array, a NumPy scalar or `bytes`."""
        return self.view(np.ndarray)[()]

    @property
    def shape(self) -> Shape:
        return Shape(super().shape)

    @shape.setter
    def shape(self, shape: Any) -> None:
        np.ndarray.shape.__set__(self, shape)  # type: ignore[attr-defined]

    def set_shape(self, shape: Any) -> None:
        """Checks that the tensor has this shape. None matches any size."""
        sizes = list(shape)
        if len(sizes) != self.ndim or any(n not in (None, m) for n, m in zip(sizes, self.shape, strict=True)):
            raise ValueError(f"the tensor has the shape {self.shape}, not {shape}")

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        return item if isinstance(item, Tensor) else np.array(item, self.dtype).view(Tensor)

    def __iter__(self) -> Iterator[Any]:
        return (self[row, ...] for row in range(len(self)))

    def __truediv__(self, other: Any) -> Any:
        is_narrow = self.dtype.kind in "iu" and self.itemsize <= 2
        return np.true_divide(self.astype(np.float32) if is_narrow else self, other)

    def __eq__(self, other: Any) -> Any:
        return _as_tensor(self.view(np.ndarray) == self._comparable(other))

    def __ne__(self, other: Any) -> Any:
        return _as_tensor(self.view(np.ndarray) != self._comparable(other))

    def _comparable(self, other: Any) -> Any:
        return tensor(other) if self.dtype == object and isinstance(other, str | bytes | list) else other

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = _not_in_place
    __iand__ = __ior__ = __ixor__ = _not_in_place

    def __str__(self) -> str:
        shown = self.numpy()
        return f"tf.Tensor({shown!s}, shape={self.shape}, dtype={as_dtype(self.dtype).name})"

    def __repr__(self) -> str:
        shown = repr(self.numpy()) if self.ndim else str(self.numpy())
        return f"<tf.Tensor: shape={self.shape}, dtype={as_dtype(self.dtype).name}, numpy={shown}>"


def _as_tensor(array: Any) -> Tensor:
    return np.asarray(array).view(Tensor)


def tensor(value: Any) -> Tensor:
    """Converts by TensorFlow's rules: Python's numbers take 32 bits if they fit, and text becomes bytes."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, bytes | str):
        return np.array(value.encode() if isinstance(value, str) else bytes(value), object).view(Tensor)
    if isinstance(value, BytesArray):
        return _as_tensor(value)
    first = value
    while isinstance(first, list | tuple) and first:
        first = first[0]
    # NumPy's own strings would lose trailing zero bytes.
    array = np.array(value, object) if isinstance(first, bytes | str) else np.asarray(value)
    if array.dtype.kind in "OSUT":
        items = (item.item() if isinstance(item, np.ndarray) else item for item in array.flat)
        return _as_tensor(BytesArray._of(_native.Strings(items), array.shape))
    if type(first) in (int, float, list, tuple) and array.dtype in (np.int64, np.float64):
        narrow = array.astype(f"{array.dtype.kind}4")
        array = narrow if array.dtype.kind == "f" or (narrow == array).all() else array
    return array.view(Tensor)


def strings_of(value: Any, name: str) -> Tensor:
    """Converts `value` to a string tensor. `name` is the argument's name, for the error message."""
    strings = tensor(value)
    if strings.dtype != object and strings.size:
        raise TypeError(f"{name} must be of tf.string, not {as_dtype(strings.dtype)!r}")
    return strings


def one_string(value: Any, name: str) -> bytes:
    if (strings := strings_of(value, name)).ndim:
        raise ValueError(f"{name} must be one string, not a tensor of shape {strings.shape}")
    return bytes(strings.item())
