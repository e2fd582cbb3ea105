"""Flattens nested specs into the form that the native decoder and the writer use."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from .. import _native
from .keys import Key, source_of
from .specs import STRING_DTYPES, Derived, Fixed, Media, Nullable, Schema, Spec, Steps, VarLen

Absence: TypeAlias = Literal["fail", "empty", "null", "default"]


class Field(NamedTuple):
    """One spec without nesting."""

    name: str
    """The key of the column."""
    key: str
    """The stored key."""
    dtype: str
    shape: tuple[int, ...]
    """The shape of one entry of the innermost values. For a padded list, it starts with the length."""
    arity: Literal["exactly", "items", "padded"]
    absence: Absence
    inferred: bool
    fill: tuple[bytes, ...] = ()
    default: tuple[bytes, ...] = ()
    """The default of a `Media` spec must be encoded, so `_columns.decoder` sets it later."""
    steps: Absence | None = None
    """For a feature list, what an absent list becomes."""
    media: Media | None = None
    """The spec of the array in each string, if the strings are encoded arrays."""
    codec: _native.Codec | None = None
    padding: tuple[Any, int] | None = None
    """The fill and the length of a list of arrays, which is padded after it is decoded."""
    source: str = "feature"
    """Or "payload", "partition" or "message". `origin` then says more."""
    origin: Key = None
    step_depth: int = 0
    """How many `Steps` it is in. Only the fields of a message can be in several."""
    assemble: Callable[..., Any] | None = None
    """Builds the column from: the values, the entry count, whether any Feature had no kind, the layers."""

    @property
    def item_size(self) -> int:
        """A Feature holds this many values, or a multiple of it."""
        return math.prod(self.shape[self.arity == "padded" :])


def flatten(name: str, spec: Spec, inferred: bool = False) -> Field:
    field, key = _flatten(name, spec, inferred), spec.key
    if key is None:
        return field
    return field._replace(key=key if isinstance(key, str) else key.name, source=source_of(key), origin=key)


def are_features(schema: Schema) -> bool:
    """Whether all the columns come from an Example."""
    return all(source_of(spec.key) == "feature" for spec in schema.values())


def _flatten(key: str, spec: Spec, inferred: bool = False) -> Field:
    if isinstance(spec, Nullable):
        inner = _flatten(key, spec.spec, inferred)
        return inner._replace(steps="null") if inner.steps else inner._replace(absence="null")
    if isinstance(spec, Steps):
        inner = _flatten(key, spec.spec, inferred)
        absent: Absence = "fail" if inferred or inner.absence == "fail" else "empty"
        return inner._replace(steps=absent, step_depth=inner.step_depth + 1)
    if isinstance(spec, Media):
        stored_key = spec.source_key if isinstance(spec, Derived) else key
        field = Field(
            key, stored_key, "bytes", (), "exactly", "fail", inferred, media=spec, codec=spec._codec()
        )
        return field if getattr(spec, "default", None) is None else field._replace(absence="default")
    if isinstance(spec, Fixed):
        field = Field(key, key, spec.dtype, spec.shape, "exactly", "fail", inferred)
        if spec.default is None:
            return field
        return field._replace(absence="default", default=_as_bytes(spec.default, spec.dtype))
    if not isinstance(spec, VarLen):
        raise TypeError(f"{key!r} is read from several keys, so its spec cannot be nested or used to write")
    # An inferred key was in every sampled record. Otherwise its spec would be Nullable.
    absence: Absence = "fail" if inferred else "empty"
    if isinstance(spec.dtype, Media):
        padding = None if spec.pad_to is None else (spec.fill, spec.pad_to)
        return _flatten(key, spec.dtype)._replace(arity="items", absence=absence, padding=padding)
    field = Field(key, key, spec.dtype, spec.shape, "items", absence, inferred)
    if spec.pad_to is None:
        return field
    fill = () if spec.fill == 0 else _as_bytes(spec.fill, spec.dtype)
    return field._replace(arity="padded", shape=(spec.pad_to, *spec.shape), fill=fill)


def _as_bytes(value: Any, dtype: str) -> tuple[bytes, ...]:
    if dtype in STRING_DTYPES:
        return tuple(_native.Strings(np.array(value, dtype=object).flat).tolist())
    return (np.array(value, dtype=dtype).tobytes(),)
