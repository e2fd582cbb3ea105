"""Formats stored values as text that is safe to print."""

import base64
import itertools
import json
import math
from typing import Any

import numpy as np

from .. import _native
from . import ArrayList, BytesArray, Masked, Ragged


def printable(text: str) -> str:
    """Escapes every character that could control a terminal. Valid JSON stays valid."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else json.dumps(c)[1:-1].replace("\x7f", "\\u007f") for c in text)
    )


def as_json(value: Any) -> str:
    return printable(json.dumps(value, ensure_ascii=False, allow_nan=False))


def as_text(value: bytes) -> str | None:
    """`value` as text, or None if it is not UTF-8 or its first 4 KiB have a byte below tab (9)."""
    try:
        return value.decode() if min(value[:4096], default=9) >= 9 else None
    except UnicodeDecodeError:
        return None


def json_values(column: Any) -> list[Any]:
    """The rows of a column as values that JSON can hold. Bytes that are not text become {"$base64": ...}."""
    if isinstance(column, Masked):
        return [
            value if is_present else None
            for value, is_present in zip(json_values(column.values), column.present, strict=True)
        ]
    if isinstance(column, Ragged):
        items, splits = json_values(column.values), column.row_splits.tolist()
        return [items[start:stop] for start, stop in itertools.pairwise(splits)]
    if isinstance(column, ArrayList):
        return [json_values(array[None])[0] for array in column]
    array = np.asarray(column) if isinstance(column, BytesArray) else column
    if array.dtype.kind == "M":
        return list(np.where(np.isnat(array), np.array(None), array.astype(str)).tolist())
    if array.dtype.kind == "f":
        # Convert through text, so that float32's 0.1 does not become 0.10000000149011612.
        array = array.astype(str).astype(np.float64) if array.itemsize < 8 else array
    is_plain = array.dtype.kind in "biu" or (array.dtype.kind == "f" and np.isfinite(array).all())
    with np.errstate(invalid="ignore"):
        return list((array if is_plain else np.frompyfunc(_json_value, 1, 1)(array)).tolist())


def _json_value(value: Any) -> Any:
    if isinstance(value, bytes):
        text = as_text(value)
        return {"$base64": base64.b64encode(value).decode()} if text is None else text
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    return value if isinstance(value, str) else str(value)


def as_float64(strings: _native.Strings) -> Any:
    """The numbers, if each string has 8 bytes that could well be a float64. Otherwise None."""
    if not len(strings) or (strings.lengths() != 8).any():
        return None
    numbers = np.frombuffer(strings.pack()[1].tobytes(), "<f8")
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    is_text = all(as_text(strings.get(place)) is not None for place in range(min(len(strings), 100)))
    return numbers if sizes.size and not is_text and sizes.min() > 1e-20 and sizes.max() < 1e20 else None
