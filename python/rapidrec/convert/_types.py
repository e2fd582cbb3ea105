"""`--type`: how a column is stored when it is converted, and decoded when it is read back."""

import struct
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from typing import Any

from .. import _native
from .._columns import BytesArray
from .._columns.nested import innermost
from .._columns.text import as_float64, as_text
from .._read.plan import ReadPlan
from .._read.reader import read_batches
from .._schema.fields import flatten
from .._schema.inference import DEFAULT_SAMPLE_BYTES, unknown_key
from .._schema.media import Raw
from .._schema.projection import InferredProjection, Projection
from .._schema.specs import (
    STRING_DTYPES,
    TIME_DTYPE,
    Fixed,
    Nullable,
    Schema,
    Spec,
    Steps,
    VarLen,
    undecoded,
    with_inner,
    with_key,
)
from .._util.errors import warn

# Maps each accepted type name to its standard name.
TYPES = {
    **dict.fromkeys(["int", "integer", "int64"], "int64"),
    **dict.fromkeys(["float", "float32"], "float32"),
    **dict.fromkeys(["double", "float64"], "float64"),
    **dict.fromkeys(["str", "string", "text"], "str"),
    **dict.fromkeys(["bool", "boolean"], "bool"),
    **dict.fromkeys(["datetime", "timestamp", "datetime64", TIME_DTYPE], TIME_DTYPE),
    "bytes": "bytes",
}


def given_types(types: Mapping[str, Any] | None) -> dict[str, str]:
    names = {key: str(getattr(name, "__name__", name)).lower() for key, name in (types or {}).items()}
    for key, name in names.items():
        if name not in TYPES:
            raise ValueError(
                f"the type of {key!r} must be int64, float32, float64, bool, datetime, str or bytes, not "
                f"{name!r}"
            )
    return {key: TYPES[name] for key, name in names.items()}


def stored_types(types: Mapping[str, Any] | None) -> dict[str, str]:
    """As `given_types`, for storing, to which text and bytes are the same."""
    return {key: "str" if name == "bytes" else name for key, name in given_types(types).items()}


def exact_floats(types: Mapping[str, str], keys: Collection[str]) -> Schema:
    """An Example has no float64, so such a column is stored as raw bytes."""
    return {key: Nullable(Raw("float64")) for key, kind in types.items() if kind == "float64" and key in keys}


def is_changed_by_float64(text: str) -> bool:
    return Decimal(repr(float(text))) != Decimal(text) != Decimal(float(text))


def warn_of_long_numbers(key: str, texts: list[str]) -> bool:
    """Warns if even a float64 would change one of `texts`, and says whether it did."""
    for text in texts:
        if is_changed_by_float64(text):
            warn(
                f"column {key!r} has more digits than float64 keeps: {text} becomes {float(text)!r}. "
                f"To keep them all, pass --type {key}=str."
            )
            return True
    return False


def warn_of_raw_floats(batch: Mapping[str, Any], keys: Collection[str]) -> None:
    for key in keys:
        values = innermost(batch.get(key))
        if isinstance(values, BytesArray) and (numbers := as_float64(values._flat())) is not None:
            warn(
                f"column {key!r} holds 8 bytes that may be a float64, such as {float(numbers[0])!r}. "
                f"Pass --type {key}=float64 to get numbers, or --type {key}=bytes to keep the bytes."
            )


def retyped(key: str, spec: Spec, dtype: str, column: Any) -> Spec:
    """`spec`, changed to give `dtype`. `column` has some values that were read with it, or is None."""
    if isinstance(spec, Nullable | Steps):
        return with_inner(spec, retyped(key, spec.spec, dtype, column))
    field = flatten(key, spec)
    if field.source != "feature":
        raise ValueError(f"{key!r} is not a feature of an Example, so its type is known and cannot be given")
    is_single = isinstance(spec, Fixed) and not spec.shape
    if field.dtype in STRING_DTYPES and dtype == "float64":
        values = innermost(column)
        strings = values._flat() if isinstance(values, BytesArray) else _native.Strings(())
        texts = [strings.get(place) for place in range(min(len(strings), 100))]
        if not (strings.lengths() % 8).any() and not (texts and all(map(_is_plainly_text, texts))):
            raw = Raw("float64", () if (strings.lengths() == 8).all() else None)
            return with_key(raw if is_single else VarLen(raw), spec.key)
    elif (field.dtype in STRING_DTYPES) == (dtype in STRING_DTYPES):
        return with_key(Fixed(dtype, spec.shape) if isinstance(spec, Fixed) else VarLen(dtype), spec.key)
    held = "text or bytes" if field.dtype in STRING_DTYPES else "numbers"
    raise ValueError(
        f"{key!r} holds {held}, so it cannot be read as {dtype}. To convert it, use CAST in `rapidrec query`."
    )


def _is_plainly_text(value: bytes) -> bool:
    """The bytes of a number such as 76.8 are text too, but text is seldom a number of an everyday size."""
    numbers = struct.unpack(f"<{len(value) // 8}d", value)
    return as_text(value) is not None and not all(1e-20 < abs(number) < 1e20 for number in numbers)


def with_types(plan: ReadPlan, types: Mapping[str, str], keys: list[str] | None = None) -> ReadPlan:
    """`plan`, decoding the keys of `types` as those. With `keys`, it decodes only them."""
    if keys is not None:
        if isinstance(plan.columns, InferredProjection):
            plan = replace(plan, columns=plan.columns.of_columns(keys))
        else:
            plan = replace(plan, columns=_given(plan.columns.schema, keys, {}))
    if not types:
        return plan
    specs = stored_specs_of(plan)
    for key in types.keys() - specs.keys() if specs else ():
        raise unknown_key(key, list(specs), "the data")
    changed = {
        key: retyped(
            key, specs[key], dtype, _first_values(plan, key, specs[key]) if dtype == "float64" else None
        )
        for key, dtype in types.items()
        if key in specs
    }
    if isinstance(plan.columns, InferredProjection):
        return replace(plan, columns=plan.columns.with_overrides(changed))
    return replace(plan, columns=_given(plan.columns.schema, list(specs), changed))


def stored_specs_of(plan: ReadPlan) -> Schema:
    """A spec for each key that could be given a type. Unlike inference, it accepts several kinds."""
    if isinstance(plan.columns, Projection):
        return {key: undecoded(spec) for key, spec in plan.columns.schema.items()}
    stats, specs = plan.stats(DEFAULT_SAMPLE_BYTES), {}
    for name, feature in zip(stats.names, stats.features, strict=True):
        # A sample cannot show that a key is never missing.
        spec = feature._replace(conflict=None).spec(stats.records + 1)
        specs[name] = spec if name == feature.key else with_key(spec, feature.key)
    return specs


def _given(schema: Schema, keys: list[str], changed: Schema) -> Projection:
    for key in set(keys) - schema.keys():
        raise unknown_key(key, list(schema), "the schema")
    chosen = {key: changed.get(key, schema[key]) for key in keys}
    return Projection(chosen, chosen)


def _first_values(plan: ReadPlan, key: str, spec: Spec) -> Any:
    if plan.files.pipe or flatten(key, spec).dtype not in STRING_DTYPES:
        return None
    with closing(read_batches(replace(plan, columns=Projection({key: spec}, {key: spec})))) as batches:
        return next((batch.data[key] for batch in batches if len(innermost(batch.data[key]))), None)
