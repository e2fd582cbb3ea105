"""Tells an iterable of batches from an iterable of rows."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .._columns import BytesArray, Masked, Ragged
from .._columns.tables import table_batches
from .._util.errors import warn

# Keys that name one value of a row, never a list.
_SCALAR_KEYS = ("id", "idx", "index", "label", "target")


def batches_in(items: Iterable[Any]) -> Iterator[Any]:
    """The batches of dicts of columns, tables and lists of payloads."""
    for item in items:
        if isinstance(item, BytesArray):
            yield item._flat()
        else:
            yield from table_batches(item) or [item]


def warn_if_batch(row: Any, described: Collection[str]) -> None:
    """Warns if the first row looks like a batch. `described` has the keys of the schema."""
    if not isinstance(row, Mapping) or any(key in described for key in row):
        return
    forms = [_form_of(value) for value in row.values()]
    lengths = {form and form[0] for form in forms}
    if len(lengths) != 1 or (length := lengths.pop() or 0) < 2:
        return
    # Tokens and their mask have equal lengths too, but are also alike in kind.
    has_series = any(type(value).__name__ == "Series" for value in row.values())
    if (
        len(set(forms)) > 1
        or has_series
        or any(str(key).lower().rpartition("_")[2] in _SCALAR_KEYS for key in row)
    ):
        warn(
            f"every value of the first row has {length} items, so it looks like a batch, but it is written "
            "as one record. Pass batched=True to write a record for each item, or batched=False if it is "
            "a row."
        )


def _form_of(value: Any) -> tuple[int, int, str] | None:
    """The length, the number of dimensions and the kind of a list or an array."""
    if isinstance(value, Ragged | Masked):
        return len(value), 2, type(value).__name__
    if isinstance(value, list | tuple | range | BytesArray) and len(value):
        first = value[0]
        is_nested = isinstance(first, list | tuple) or getattr(first, "ndim", 0) > 0
        is_float = isinstance(first, float | np.floating)
        return len(value), 1 + is_nested, "text" if isinstance(first, str | bytes) else "if"[is_float]
    if getattr(value, "ndim", 0) > 0:
        name = str(getattr(value, "dtype", ""))
        return (
            len(value),
            value.ndim,
            "f" if "float" in name else "i" if "int" in name or "bool" in name else "text",
        )
    return None
