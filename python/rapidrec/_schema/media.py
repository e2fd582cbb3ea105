"""Specs of arrays that are stored inside one bytes value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _native
from .._util.extras import require
from .specs import STRING_DTYPES, TIME_DTYPE, Media, checked_shape, constant, dtype_name


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Raw(Media):
    """The raw bytes of an array, as from `ndarray.tobytes`. With no shape, its column is `Ragged`.

    Args:
        dtype: A NumPy numeric dtype or its name. For big-endian data, give a dtype such as ">f4".
        shape: The shape of one array. One size may be None or -1. If that is not the first, the column is a
            list of arrays.
        default: A scalar or a full value, for when the key is absent or its Feature has no kind.
        zlib: Whether each array is stored as a zlib stream.
    """

    dtype: str
    shape: tuple[int | None, ...] | None = None
    default: Any = None
    zlib: bool = False

    def __init__(
        self,
        dtype: Any,
        shape: Any = None,
        default: Any = None,
        zlib: bool = False,
        *,
        key: str | None = None,
    ) -> None:
        self._set_key(key)
        self._set(dtype=_element_name(dtype), shape=_partial_shape(shape), zlib=bool(zlib))
        if self.dtype in STRING_DTYPES:
            raise TypeError(f"Raw holds numbers. For strings, write Fixed({self.dtype!r}).")
        if self._pattern.count(None) > 1 or (None in self._pattern and 0 in self._pattern):
            raise ValueError(
                f"the shape {self.shape} cannot be inferred from raw bytes. Tensor stores its shape."
            )
        self._set(default=_default(default, self._element, self._pattern))

    @property
    def _element(self) -> str:
        return np.dtype(self.dtype).name if self.dtype.startswith(">") else self.dtype

    @property
    def _pattern(self) -> tuple[int | None, ...]:
        return (None,) if self.shape is None else self.shape

    @property
    def _is_ragged(self) -> bool:
        return self._pattern[:1] == (None,)

    def _codec(self) -> _native.Codec:
        is_big_endian = self.dtype.startswith(">")
        return _native.Codec.raw(self._element, numpy_dtype(self), self._pattern, is_big_endian, self.zlib)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Tensor(Media):
    """A tensor from `tf.io.serialize_tensor`. If any size is unknown, its column is a list of arrays.

    Args:
        dtype: A NumPy numeric dtype or its name, "bytes" or "str".
        shape: The shape of one tensor. Any size may be None.
        default: A scalar or a full value, for when the key is absent or its Feature has no kind.
    """

    dtype: str
    shape: tuple[int | None, ...] | None = None
    default: Any = None

    def __init__(self, dtype: Any, shape: Any = None, default: Any = None, *, key: str | None = None) -> None:
        self._set_key(key)
        name = _element_name(dtype)
        self._set(dtype=np.dtype(name).name if name.startswith(">") else name, shape=_partial_shape(shape))
        self._set(default=_default(default, self.dtype, self.shape))

    @property
    def _pattern(self) -> tuple[int | None, ...] | None:
        return self.shape

    def _codec(self) -> _native.Codec:
        return _native.Codec.tensor(self.dtype, numpy_dtype(self), self.shape)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Audio(Media):
    """A WAV file of PCM or floats. Its column is `Ragged`, and each row has the shape `(frames, channels)`.

    If the rows of a batch differ in their number of channels, the column is a list of arrays.

    Args:
        dtype: "float32" or "float64", from -1 to 1; or "int16" or "int32", over their whole range.
    """

    dtype: str = "float32"

    def __init__(self, dtype: Any = "float32", *, key: str | None = None) -> None:
        self._set_key(key)
        self._set(dtype=dtype_name(dtype))
        if self.dtype not in ("float32", "float64", "int16", "int32"):
            raise ValueError(f"audio is decoded to float32, float64, int16 or int32, not {self.dtype}")

    @property
    def _pattern(self) -> tuple[int | None, ...]:
        return (None, None)

    def _codec(self) -> _native.Codec:
        return _native.Codec.audio(self.dtype)


def numpy_dtype(media: Media) -> np.dtype[Any]:
    """The dtype of the decoded arrays, in native byte order."""
    if media._element == "bfloat16":
        dtype: np.dtype[Any] = np.dtype(require("ml_dtypes", "bfloat16").bfloat16)
        return dtype
    return np.dtype(object if media._element in STRING_DTYPES else media._element)


def _element_name(dtype: Any) -> str:
    name = getattr(dtype, "name", None) or getattr(dtype, "__name__", dtype)
    if isinstance(name, str) and name in ("bfloat16", "string"):
        return "bytes" if name == "string" else name
    try:
        resolved = np.dtype(name if hasattr(dtype, "as_numpy_dtype") else dtype)
    except TypeError:
        return dtype_name(dtype)
    if resolved.kind == "M":
        raise TypeError(f"an array of times is stored as int64. For times, write Fixed({TIME_DTYPE!r}).")
    plain = resolved.name if resolved.name in ("complex64", "complex128") else dtype_name(dtype)
    return resolved.str if resolved.byteorder == ">" and plain not in STRING_DTYPES else plain


def _partial_shape(shape: Any) -> tuple[int | None, ...] | None:
    if shape is None:
        return None
    sizes = [None if size == -1 else size for size in ((shape,) if np.isscalar(shape) else shape)]
    known = checked_shape([1 if size is None else size for size in sizes])
    return tuple(None if size is None else number for size, number in zip(sizes, known, strict=True))


def _default(value: Any, element: str, pattern: tuple[int | None, ...] | None) -> Any:
    """The checked default, as nested tuples. If the shape is known, a scalar is kept and broadcast later."""
    if value is None:
        return None
    if pattern is not None and None not in pattern:
        return constant("default", value, element, checked_shape(pattern))
    given = np.array(value, dtype=object)
    if given.size == 0:
        return ()
    if pattern is not None:
        given = given.reshape((1,) * (len(pattern) - given.ndim) + given.shape)
        if given.ndim > len(pattern) or any(
            n not in (None, m) for n, m in zip(pattern, given.shape, strict=True)
        ):
            raise ValueError(f"default must have the shape {pattern}, not {np.shape(value)}")
    checked = constant("default", given, element, given.shape)
    for _ in range(given.ndim if given.size == 1 else 0):
        checked = (checked,)
    return checked
