"""Specs, which say how each feature is stored and which column it becomes."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from .. import _native
from .._util.arguments import whole_number
from .keys import Key, WholeRecord

Shape: TypeAlias = int | Sequence[int]
STRING_DTYPES = ("bytes", "str")
TIME_DTYPE = "datetime64[us]"
# A record is under 2 GiB, and each value takes at least one byte.
_MAX_VALUES = 2**31 - 1
_MAX_DIMENSIONS = 30
# The smallest values that become infinite.
_OVERFLOW_LIMITS = {
    "float16": 65520,
    "bfloat16": 2**128 - 2**119,
    "float32": 2**128 - 2**103,
    "complex64": 2**128 - 2**103,
}


class _Keyed:
    """The key is no field of the dataclasses, so that it comes after theirs and old pickles need none."""

    key: Key = None


@dataclass(frozen=True, eq=False, repr=False)
class Spec(_Keyed):
    """How one feature is stored, and what column it becomes.

    Every spec takes `key`: the stored key, where it differs from the column's name.
    """

    def _set_key(self, key: str | None, inner: _S | None = None) -> _S | None:
        """The outermost spec has the key, so this returns `inner` without its own."""
        if not isinstance(key, str | None):
            raise TypeError(f"key must be str, not {key!r}")
        if inner is not None and inner.key is not None:
            if not isinstance(inner.key, str):
                raise TypeError(f"{inner} is no feature, so it cannot be inside {type(self).__name__}")
            if key not in (None, inner.key):
                raise ValueError(f"the key is both {key!r} and {inner.key!r}. Give it once.")
            key, inner = inner.key, with_key(inner, None)
        self._set(key=key)
        return inner

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        arguments = []
        for field in fields(self):
            text = _as_code(getattr(self, field.name))
            if field.default is MISSING:
                arguments.append(text)
            elif text != _as_code(field.default):
                arguments.append(f"{field.name}={text}")
        if self.key is not None:
            arguments.append(f"key={self.key!r}")
        return f"{type(self).__name__}({', '.join(arguments)})"

    # Comparing text makes a NaN default equal to itself.
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))


Schema: TypeAlias = dict[str, Spec]
_S = TypeVar("_S", bound=Spec)


class Media(Spec):
    """An array that is stored inside one bytes value."""

    dtype: str

    @property
    def _element(self) -> str:
        """The name of the dtype, without its byte order."""
        return self.dtype

    @property
    def _pattern(self) -> tuple[int | None, ...] | None:
        """The shape, with None for each unknown size, or None if the rank is unknown too."""
        raise NotImplementedError

    @property
    def _shape(self) -> tuple[int, ...] | None:
        """The shape, or None if the arrays may differ in shape."""
        pattern = self._pattern
        return None if pattern is None or None in pattern else cast("tuple[int, ...]", pattern)

    @property
    def _is_random(self) -> bool:
        """Whether decoding depends on the seed and the epoch."""
        return False

    @property
    def _is_ragged(self) -> bool:
        """Whether the column is always `Ragged` over the first dimension."""
        return False

    def _derived(self, key: str) -> dict[str, Derived]:
        """The further columns that this spec adds, if its own is `key`."""
        return {}

    def _codec(self) -> _native.Codec:
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False)
class Derived(Media):
    """An array that is computed from the bytes value of another column."""

    source_key: str


class Composite(Spec):
    """A column that is built from other columns, its components, after they are decoded."""

    def _components(self, key: str) -> Schema:
        raise NotImplementedError

    def _join(self, key: str, *components: Any) -> Any:
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Fixed(Spec):
    """A list of known length. Its column has the shape `(batch, *shape)`.

    Args:
        dtype: A NumPy numeric dtype or its name, "bytes", "str", or "datetime64[us]" for times.
        shape: The shape of one record's value.
        default: A scalar or a full value, for when the key is absent or its Feature has no kind.
    """

    dtype: str
    shape: tuple[int, ...] = ()
    default: Any = None

    def __init__(self, dtype: Any, shape: Shape = (), default: Any = None, *, key: str | None = None) -> None:
        self._set_key(key)
        self._set(dtype=dtype_name(dtype), shape=checked_shape(shape))
        self._set(default=None if default is None else constant("default", default, self.dtype, self.shape))


@dataclass(frozen=True, eq=False, repr=False, init=False)
class VarLen(Spec):
    """A list of any number of items. Its column is `Ragged`, and an absent key is an empty list.

    Args:
        dtype: A NumPy numeric dtype or its name, "bytes" or "str"; or the spec of an array, such as `Image`.
        shape: The shape of one item.
        pad_to: Truncate or pad every list to this many items, which gives a dense column.
        fill: The padding value: a scalar or one item. For strings, 0 means the empty string.
    """

    dtype: str | Media
    shape: tuple[int, ...] = ()
    pad_to: int | None = None
    fill: Any = 0

    def __init__(
        self,
        dtype: Any,
        shape: Shape = (),
        pad_to: int | None = None,
        fill: Any = 0,
        *,
        key: str | None = None,
    ) -> None:
        media = self._set_key(key, dtype if isinstance(dtype, Media) else None)
        self._set(dtype=media or dtype_name(dtype), shape=checked_shape(shape))
        element, item = (
            (self.dtype, self.shape) if isinstance(self.dtype, str) else self._media_item(dtype, pad_to)
        )
        if 0 in self.shape:
            raise ValueError(f"an item must hold at least one value, but its shape is {self.shape}")
        if pad_to is not None:
            pad_to = checked_shape((whole_number("pad_to", pad_to, minimum=0), *item))[0]
        is_zero = type(fill) is int and fill == 0
        self._set(pad_to=pad_to, fill=0 if is_zero else constant("fill", fill, element, item))

    def _media_item(self, media: Media, pad_to: int | None) -> tuple[str, tuple[int, ...]]:
        if self.shape or getattr(media, "default", None) is not None:
            raise ValueError(
                f"a list of {type(media).__name__} takes no shape, and its items take no default"
            )
        if pad_to is not None and media._shape is None:
            raise ValueError(f"pad_to needs items of one shape, which {media} does not give")
        return media._element, media._shape or ()


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Steps(Spec):
    """A feature list of a SequenceExample. Its column is `Ragged` over steps.

    If `spec` accepts an absent key, an absent list has no steps. Otherwise an absent list is an error.

    Args:
        spec: The spec of one step.
    """

    spec: Spec

    def __init__(self, spec: Any, *, key: str | None = None) -> None:
        self._set(spec=self._set_key(key, as_spec(spec)))
        if isinstance(self.spec.spec if isinstance(self.spec, Nullable) else self.spec, Steps):
            raise ValueError("feature lists do not nest: describe one step with Fixed or VarLen")


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Nullable(Spec):
    """A feature that may be absent or have no kind. Its column is `Masked`.

    Args:
        spec: The spec of the feature when it is present.
    """

    spec: Spec

    def __init__(self, spec: Any, *, key: str | None = None) -> None:
        self._set(spec=self._set_key(key, as_spec(spec)))
        if isinstance(self.spec, Nullable) or getattr(self.spec, "default", None) is not None:
            raise ValueError(f"{self.spec} already says what a missing value becomes: drop that or Nullable")


class Payload(Fixed):
    """The record's undecoded bytes, whatever they hold. A schema of only this parses nothing."""

    def __init__(self) -> None:
        super().__init__("bytes")
        self._set(key=WholeRecord())

    def __repr__(self) -> str:
        return "Payload()"


def with_key(spec: _S, key: Key) -> _S:
    (changed := copy.copy(spec))._set(key=key)
    return changed


def steps_of(spec: Spec) -> Steps:
    """Unlike the constructor, it lets lists nest, as those of a message do."""
    return with_inner(Steps(Fixed("bool")), spec)


def with_inner(wrapper: _S, inner: Spec) -> _S:
    """A `Steps` or a `Nullable` around another spec."""
    (changed := copy.copy(wrapper))._set(spec=inner)
    return changed


def as_spec(spec: Any) -> Spec:
    """Returns a spec unchanged, or translates a TensorFlow feature spec without importing TensorFlow."""
    if isinstance(spec, Spec):
        return spec
    match type(spec).__name__:
        case "FixedLenFeature":
            return Fixed(spec.dtype, spec.shape, spec.default_value)
        case "VarLenFeature":
            return VarLen(spec.dtype)
        case "RaggedFeature" if not spec.partitions:
            return VarLen(spec.dtype, key=spec.value_key)
        case "RaggedFeature" | "SparseFeature":
            raise TypeError(f"{spec!r} combines keys: read each key with VarLen")
        case "FixedLenSequenceFeature":
            raise TypeError(
                "for FixedLenSequenceFeature, write Steps(Fixed(dtype, shape)) if it is a feature list, "
                "or else VarLen(dtype, shape)"
            )
    raise TypeError(f"expected a spec such as Fixed('int64') or VarLen('float32'), not {spec!r}")


def as_schema(schema: Mapping[str, Any], name: str = "schema") -> Schema:
    if not isinstance(schema, Mapping):
        raise TypeError(f"{name} must be a dict of specs such as {{'label': Fixed('int64')}}, not {schema!r}")
    specs = {}
    for key, spec in schema.items():
        if not isinstance(key, str):
            raise TypeError(f"the keys of {name} must be str, not {key!r}")
        try:
            specs[key] = as_spec(spec)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name}[{key!r}]: {error}") from None
    return specs


def stored_specs(schema: Schema) -> Schema:
    """`schema`, with each composite spec replaced by its components."""
    stored: Schema = {}
    for key, spec in schema.items():
        stored |= stored_specs(spec._components(key)) if isinstance(spec, Composite) else {key: spec}
    return stored


def media_in(spec: Spec) -> Media | None:
    if isinstance(spec, Nullable | Steps):
        return media_in(spec.spec)
    inner = spec.dtype if isinstance(spec, VarLen) else spec
    return inner if isinstance(inner, Media) else None


def has_random_specs(schema: Schema) -> bool:
    """Whether any column is cropped or flipped at random."""
    media = (media_in(spec) for spec in stored_specs(schema).values())
    return any(each is not None and each._is_random for each in media)


def undecoded(spec: Spec) -> Spec:
    """`spec`, but with arrays left as the bytes that store them."""
    if isinstance(media_in(spec), Derived):
        return spec
    if isinstance(spec, Nullable | Steps):
        return with_inner(spec, undecoded(spec.spec))
    if isinstance(spec, Media):
        stored = Fixed("bytes") if getattr(spec, "default", None) is None else Nullable(Fixed("bytes"))
        return with_key(stored, spec.key)
    return with_key(VarLen("bytes"), spec.key) if media_in(spec) else spec


def dtype_name(dtype: Any) -> str:
    if isinstance(dtype, Spec):
        raise TypeError(f"{dtype} is not a dtype: use it as the spec itself")
    name = dtype.name if hasattr(dtype, "as_numpy_dtype") else dtype
    if isinstance(name, str) and name == "string":
        return "bytes"
    try:
        resolved = np.dtype(object if name is None else name)
    except TypeError:
        resolved = np.dtype(object)
    if resolved.kind in "SUT":
        return "bytes" if resolved.kind == "S" else "str"
    if resolved.kind == "M":
        if resolved.name != TIME_DTYPE:
            raise TypeError(
                f"times are stored as microseconds, so their dtype is {TIME_DTYPE!r}, not {dtype!r}"
            )
    elif resolved.kind not in "biuf" or resolved.itemsize > 8:
        raise TypeError(f"dtype must be bool, an integer or float dtype, 'bytes' or 'str', not {dtype!r}")
    return resolved.name


def checked_shape(shape: Any) -> tuple[int, ...]:
    sizes = (shape,) if shape is None or np.isscalar(shape) else tuple(shape)
    if any(size is None or size == -1 for size in sizes):
        raise ValueError(f"the shape {shape} has an unknown size: use VarLen with the shape of one item")
    sizes = tuple(whole_number("each size in a shape", size, minimum=0) for size in sizes)
    if math.prod(max(size, 1) for size in sizes) > _MAX_VALUES or len(sizes) > _MAX_DIMENSIONS:
        raise ValueError(f"the shape {sizes} is past the limit of 2**31 - 1 values or 30 dimensions")
    return sizes


def constant(name: str, value: Any, dtype: str, shape: tuple[int, ...]) -> Any:
    """`value` as a scalar, or as nested tuples of `shape`."""
    array = np.array(_times_as_text(name, value) if dtype == TIME_DTYPE else value, dtype=object)
    items = [item.item() if isinstance(item, np.generic) else item for item in array.flat]
    if len(items) not in (1, math.prod(shape)):
        raise ValueError(f"{name} must be a scalar or have the shape {shape}, not {array.shape}")
    if not all(_fits(item, dtype) for item in items):
        raise ValueError(f"{dtype} cannot hold the {name} {value!r}")
    if len(items) == 1:
        return items[0]
    return _tuples(np.array(items, dtype=object).reshape(shape).tolist())


def _times_as_text(name: str, value: Any) -> Any:
    """Unlike a time, text is its own code in a `repr`."""
    try:
        return np.array(value, dtype=TIME_DTYPE).astype(str)
    except (ValueError, TypeError):
        raise ValueError(f"{TIME_DTYPE} cannot hold the {name} {value!r}") from None


def _fits(item: object, dtype: str) -> bool:
    if dtype == "str" and isinstance(item, bytes):
        return item.decode(errors="replace").encode() == item
    if dtype in (*STRING_DTYPES, TIME_DTYPE):
        return isinstance(item, str | bytes)
    if dtype.startswith(("float", "bfloat", "complex")):
        if not isinstance(item, int | float | complex) or (isinstance(item, complex) and dtype[0] != "c"):
            return False
        limit = _OVERFLOW_LIMITS.get(dtype, 2**1024)
        return not any(limit <= abs(part) < math.inf for part in (item.real, item.imag))
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return isinstance(item, int) and low <= item <= high


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _as_code(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_as_code, value))}{',' if len(value) == 1 else ''})"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    return repr(value)
