"""Specs, flattened for the native code, and its output put together as columns."""

import math
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from . import _native
from ._columns import Array, BytesArray, Column, Masked, Ragged
from ._specs import STRING_DTYPES, Fixed, Nullable, Schema, Spec, Steps, VarLen

Absence: TypeAlias = Literal["fail", "empty", "null", "default"]


class Field(NamedTuple):
    """One spec without nesting."""

    key: str
    dtype: str
    shape: tuple[int, ...]
    """Of one entry of the innermost values. A padded list's starts with its length."""
    arity: Literal["exactly", "items", "padded"]
    fill: list[bytes]
    absence: Absence
    default: list[bytes]
    steps: Absence | None
    """For a feature list, what an absent list becomes."""
    inferred: bool
    assemble: Callable[[Any, int, bool, list[Array]], Column] | None
    """Makes the column from values, their entries, whether any had no kind, and layers."""

    @property
    def item_size(self) -> int:
        """A Feature holds this many values, or a multiple of it."""
        return math.prod(self.shape[self.arity == "padded" :])


def decoder(
    schema: Schema, inferred: Collection[str] = (), closed: bool = False, text_as_bytes: bool = False
) -> _native.Decoder:
    """Records must match the `inferred` keys' specs strictly and, if `closed`, have no other keys."""
    fields = []
    for key, spec in schema.items():
        field = flatten(key, spec, key in inferred)
        if field.steps or field.arity == "items" or field.absence == "null" or field.dtype in STRING_DTYPES:
            field = field._replace(
                assemble=partial(_assemble, field, field.dtype == "str" and not text_as_bytes)
            )
        fields.append(field)
    return _native.Decoder(fields, closed)


def flatten(key: str, spec: Spec, inferred: bool = False) -> Field:
    if isinstance(spec, Nullable):
        inner = flatten(key, spec.spec, inferred)
        field = inner._replace(steps="null") if inner.steps else inner._replace(absence="null")
    elif isinstance(spec, Steps):
        inner = flatten(key, spec.spec, inferred)
        field = inner._replace(steps="fail" if inferred or inner.absence == "fail" else "empty")
    elif isinstance(spec, Fixed):
        absence: Absence = "fail" if spec.default is None else "default"
        default = [] if spec.default is None else _memory(spec.default, spec.dtype)
        field = Field(key, spec.dtype, spec.shape, "exactly", [], absence, default, None, inferred, None)
    else:
        assert isinstance(spec, VarLen)
        # Had the sample lacked the key anywhere, the spec would be Nullable.
        absence = "fail" if inferred else "empty"
        field = Field(key, spec.dtype, spec.shape, "items", [], absence, [], None, inferred, None)
        if spec.pad_to is not None:
            fill = [] if spec.fill == 0 else _memory(spec.fill, spec.dtype)
            field = field._replace(arity="padded", shape=(spec.pad_to, *spec.shape), fill=fill)
    return field


def _memory(value: Any, dtype: str) -> list[bytes]:
    if dtype in STRING_DTYPES:
        return _native.Strings(np.array(value, dtype=object).flat).tolist()
    return [np.array(value, dtype=dtype).tobytes()]


def _assemble(
    field: Field, as_text: bool, values: Any, entries: int, kindless: bool, layers: list[Array]
) -> Column:
    column: Column = values
    if field.dtype in STRING_DTYPES:
        strings = BytesArray._of(values, (entries, *field.shape))
        column = strings.decode() if as_text else strings
    for depth, layer in enumerate(layers):
        if layer.dtype == np.bool_:
            column = Masked._of(column, layer, keeps_key=kindless and not field.steps)
        else:
            column = Ragged._of(column, layer, is_steps=depth > 0 or field.arity != "items")
    return column
