"""Casts Arrow arrays to what can be stored or shown, and warns of what that loses."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from .._columns.arrow import column_of, decimals_as_numbers, is_list, item_type, leaves_of, map_items, pa
from .._columns.convert import BadValue
from .._schema.specs import TIME_DTYPE
from .._util.errors import warn
from .._util.extras import require
from ._common import bad_input
from ._json_values import warn_of_flattening
from ._types import warn_of_long_numbers, warn_of_raw_floats

pc = require("pyarrow.compute", "arrow")

# At least 16 significant digits.
_LONG_NUMBER = r"[1-9](\.?\d){14}[\d.]*[1-9]"


def leaf_names(schema: Any) -> list[str]:
    return list(
        leaves_of(pa.RecordBatch.from_arrays([pa.nulls(0, each) for each in schema.types], schema.names))
    )


def _interval(months: int, days: int, nanoseconds: int) -> str:
    """In ISO 8601."""
    return f"P{months}M{days}DT{nanoseconds / 10**9:.6f}".rstrip("0").rstrip(".") + "S"


def watch_for_raw_floats(batches: Iterable[Any], keys: Collection[str]) -> Iterator[Any]:
    """Passes record batches on, and looks at the first."""
    for number, batch in enumerate(batches):
        if number == 0:
            binary = [
                each.name for each in batch.schema if each.name in keys and each.type == pa.large_binary()
            ]
            warn_of_raw_floats({key: column_of(batch[key]) for key in binary}, binary)
        yield batch


class Caster:
    """Gives each warning once for a column."""

    def __init__(self, types: Mapping[str, str], *, for_text: bool = False) -> None:
        """With `for_text`, the arrays will be printed and not stored."""
        self._types, self._for_text, self._warned = types, for_text, set[tuple[str, str]]()

    def cast(self, key: str, array: Any, path: str) -> Any:
        kind = self._types.get(key)
        if getattr(array.type, "extension_name", "") == "pandas.period" and self._is_first(key, "period"):
            warn(f"column {key!r} holds pandas periods, which become their numbers counted from 1970.")
        try:
            if kind or self._needs_cast(item_type(array.type)):
                array = map_items(array, partial(self._cast_items, key, kind))
        except (pa.ArrowException, BadValue) as error:
            cause = getattr(error, "problem", str(error)).partition(". ")[0]
            problem = (
                f"it cannot be stored as {kind or 'a number'} ({cause}). Choose a type, as in --type "
                f"{key}=str."
            )
            raise bad_input(path, problem, key=key) from None
        return array if self._for_text else self._with_shape_kept(key, array, kind)

    def _needs_cast(self, items: Any) -> bool:
        is_time = pa.types.is_timestamp(items) or pa.types.is_date(items)
        return bool(
            pa.types.is_decimal(items) or (pa.types.is_temporal(items) and (self._for_text or not is_time))
        )

    def _cast_items(self, key: str, kind: str | None, items: Any) -> Any:
        if pa.types.is_decimal(items.type) and kind in (None, "float32", "float64"):
            texts = items.cast(pa.string())
            if (
                kind != "float32"
                and (kind or items.type.scale)
                and items.type.precision > 15
                and (key, "digits") not in self._warned
            ):
                long = texts.filter(pc.match_substring_regex(texts, _LONG_NUMBER))
                self._warned |= {(key, "digits")} if warn_of_long_numbers(key, long.to_pylist()) else set()
            items = texts.cast(pa.float64()) if kind else decimals_as_numbers(items)
        elif pa.types.is_interval(items.type):
            items = pa.array([each and _interval(*each) for each in items.to_pylist()], pa.large_string())
        elif pa.types.is_duration(items.type) and kind != "str":
            if self._is_first(key, "duration"):
                warn(f"column {key!r} holds durations, which become whole numbers of {items.type.unit}.")
            items = items.cast(pa.int64())
        elif pa.types.is_floating(items.type) and kind in ("int64", "bool"):
            # pandas turns a column of integers into floats if a value is missing.
            items = pc.if_else(pc.is_nan(items), pa.scalar(None, items.type), items)
        elif kind is None:
            items = items.cast(pa.large_string())
        if kind is None or (kind == TIME_DTYPE and pa.types.is_timestamp(items.type) and not self._for_text):
            return items
        if kind == "str":
            return items if "binary" in str(items.type) else items.cast(pa.large_string())
        if kind == TIME_DTYPE:
            times = items.cast(pa.timestamp("us"))
            return times.cast(pa.large_string()) if self._for_text else times
        if (
            kind == "bool"
            and pa.types.is_primitive(items.type)
            and not items.cast(pa.bool_()).cast(items.type).equals(items)
        ):
            raise BadValue(0, "a value is neither 0 nor 1")
        return items.cast(pa.type_for_alias(kind), safe=kind != "float32")

    def _with_shape_kept(self, key: str, array: Any, kind: str | None) -> Any:
        sizes, level = [], array.type
        while is_list(level):
            sizes.append(getattr(level, "list_size", None))
            level = level.value_type
        if len(sizes) == 2 and sizes[0] is None and sizes[1] and kind != "float64":
            # `write` would flatten these, and no schema would record their shape.
            return array.cast(pa.large_list(pa.large_list(level)))
        has_steps = len(sizes) == 2 and sizes == [None, None] and kind != "float64"
        if len(sizes) > 1 and not has_steps and self._is_first(key, "shape"):
            shape = tuple(size for size in sizes if size)
            warn_of_flattening(key, len(sizes), shape if len(shape) == len(sizes) else None)
        return array

    def _is_first(self, key: str, matter: str) -> bool:
        is_first = (key, matter) not in self._warned
        self._warned.add((key, matter))
        return is_first
