"""Checks and converts the rows and columns to be written, and tracks the kind of each key."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import _native
from .._columns import ArrayList, BytesArray, Column, Masked, Ragged
from .._columns.convert import BadValue, as_column, without_kind
from .._columns.pack import Packer, sliceable
from .._columns.tables import foreign_column
from .._schema.derived import as_written
from .._schema.fields import Field, flatten
from .._schema.specs import STRING_DTYPES, TIME_DTYPE, Spec, as_schema
from .._util.errors import SchemaError, suggestion
from .lower import Lowered, integer_range, lower, no_values, stored_kind
from .narrowing import Narrowing

# The smallest value that becomes infinite as a float16.
_FLOAT16_LIMIT = 65520.0


class Encoder:
    """Checks and converts values. Error messages name `path`."""

    def __init__(self, schema: Mapping[str, Any] | None, threads: int, path: str | None = None) -> None:
        self.schema = {key: _stored_field(key, spec) for key, spec in as_schema(schema or {}).items()}
        self.narrowing = Narrowing()
        self._stored_keys = _stored_keys(self.schema)
        self.payload_key = next(
            (key for key, field in self.schema.items() if field.source == "payload"), None
        )
        self.packers = {
            key: Packer(field.media, threads) for key, field in self.schema.items() if field.media
        }
        # For each key, the values that the native code may encode without calling back into Python.
        self.rules: dict[str, _native.Rule] = {}
        self._required = {
            key for key, field in self.schema.items() if (field.steps or field.absence) == "fail"
        }
        self._kinds: dict[str, str] = {}
        self._has_steps: dict[str, bool] = {}
        self._first_seen_at: dict[str, int] = {}
        self._path = path

    def columns(self, data: Mapping[Any, Any], first_row: int) -> tuple[dict[str, Column], int]:
        """`data` as columns of one length, and that length."""
        self._check_keys(data, first_row)
        columns = {}
        for key, values in data.items():
            with self._as_schema_errors(key, first_row):
                if isinstance(values, str | bytes | Mapping | set) or not _has_rows(values):
                    raise BadValue(
                        0, f"a column needs a value for each row, but this is {type(values).__name__}."
                    )
                columns[key] = (sliceable if key in self.packers else as_column)(foreign_column(values))
        first = next(iter(columns), "")
        rows = len(columns[first]) if columns else 0
        for key, column in columns.items():
            if len(column) != rows:
                problem = f"the column has {len(column)} rows, but {first!r} has {rows}."
                raise self._error(problem, key, first_row + min(rows, len(column)))
        return columns, rows

    def lower(self, columns: Mapping[str, Column], first_row: int) -> list[Lowered]:
        lowered = []
        for key, column in columns.items():
            field = self.schema.get(key)
            if field and field.media:
                with self._as_schema_errors(key, first_row):
                    column = self.packers[key].pack(column, bool(field.steps) + (field.arity == "items"))
            elif (stored_kind(field.dtype) if field else self._kinds.get(key)) == "bytes" and _is_all_nan(
                column
            ):
                column = Masked._of(without_kind(len(column)), np.zeros(len(column), dtype=bool))
            with self._as_schema_errors(key, first_row):
                checked = self._check_kind(lower(key, column, field, self.narrowing), first_row)
                lowered.append(checked._replace(key=self._stored_keys.get(key, key)))
        self.narrowing.report()
        return lowered

    def payloads_in(self, batch: Mapping[Any, Any]) -> _native.Strings | None:
        """The records themselves, if they are the batch's only column."""
        if not self._is_payload(batch):
            return None
        column = foreign_column(batch[self.payload_key])
        return column._flat() if isinstance(column, BytesArray) else _native.Strings(column)

    def _is_payload(self, data: Mapping[Any, Any]) -> bool:
        return self.payload_key is not None and len(data) == 1 and self.payload_key in data

    def plain_row(self, row: Any, number: int) -> dict[Any, Any] | bytes:
        """`row` as a dict or as a payload."""
        if isinstance(row, dict | Mapping) and self._is_payload(row):
            row = row[self.payload_key]
        # protobuf's Struct is a Mapping too.
        elif type(row) is dict or (isinstance(row, Mapping) and not hasattr(row, "SerializeToString")):
            if not row.keys() >= self._required:
                self._check_keys(row, number)
            return row if type(row) is dict else dict(row)
        if isinstance(row, bytes | bytearray | memoryview):
            return bytes(row)
        if hasattr(row, "SerializeToString"):
            return bytes(row.SerializeToString(deterministic=True))
        problem = f"a row must be a dict, bytes or a protobuf message, not {type(row).__name__}."
        raise self._error(problem, None, number)

    def lower_value(self, key: Any, value: Any, number: int) -> Lowered:
        """Lowers one value of a row, and adds a rule so that similar values are encoded natively."""
        self._check_key(key, number)
        if key in self.packers:
            return self.lower({key: ArrayList([value])}, number)[0]
        with self._as_schema_errors(key, number):
            column = as_column([value])
            if isinstance(value, Ragged | Masked) and isinstance(column, Ragged):
                column._is_steps = True
        [lowered] = self.lower({key: column}, number)
        field = self.schema.get(key)
        if lowered.kind and lowered.step_splits is None:
            dtype = field.dtype if field else lowered.kind
            is_integer = lowered.kind == "int64"
            self.rules[key] = _native.Rule(
                lowered.key,
                dtype if dtype in STRING_DTYPES else stored_kind(dtype),
                integer_range(dtype) if is_integer else (0, 0),
                _FLOAT16_LIMIT if dtype == "float16" else math.inf,
                self.narrowing.is_settled(key) or (field is not None and dtype != "float64"),
                field.item_size if field else 1,
                field is None or field.arity != "exactly",
            )
        return lowered

    def kinds(self) -> dict[str, str]:
        """The kind that each key has had so far, as text such as "int64 values" or "bytes steps"."""
        return {
            key: f"{kind} {'steps' if self._has_steps.get(key) else 'values'}"
            for key, kind in self._kinds.items()
        }

    def stored_kinds(self) -> dict[tuple[str, bool], str]:
        """The kind of each stored key, which comes with whether it names a feature list."""
        return {
            (self._stored_keys.get(key, key), bool(self._has_steps.get(key))): kind
            for key, kind in self._kinds.items()
        }

    def forget_from(self, row: int) -> None:
        """Forgets the kinds and rules that were learnt from `row` and later rows, which were not written."""
        for key in [key for key, seen_at in self._first_seen_at.items() if seen_at >= row]:
            for known in (self._first_seen_at, self._kinds, self._has_steps, self.rules):
                known.pop(key, None)

    def _check_kind(self, lowered: Lowered, row: int) -> Lowered:
        key, has_steps = lowered.key, lowered.step_splits is not None
        if key not in self._kinds and (lowered.kind or has_steps):
            self._first_seen_at[key] = row
        if lowered.kind is None and not has_steps and self._has_steps.get(key):
            return lowered._replace(keep_key=False)
        if (lowered.kind or has_steps) and self._has_steps.setdefault(key, has_steps) != has_steps:
            raise BadValue(
                0, "it is a feature list in some rows and not in others. Describe it in the schema."
            )
        known = self._kinds.get(key)
        if known and known != lowered.kind:
            if lowered.kind and math.prod(getattr(lowered.values, "shape", None) or [len(lowered.values)]):
                raise BadValue(
                    0,
                    f"found {lowered.kind} values after {known} values. A key keeps one kind throughout: "
                    "convert the values, or give a schema.",
                )
            return lowered._replace(kind=known, values=no_values(known))
        if lowered.kind:
            self._kinds[key] = lowered.kind
        return lowered

    def _check_key(self, key: Any, row: int) -> None:
        if not isinstance(key, str):
            raise self._error(f"a key must be str, not {key!r}.", None, row)
        if key not in self.schema and key in self._stored_keys.values():
            raise self._error(
                "the schema stores another column under this key. Give this one a spec.", key, row
            )

    def _check_keys(self, data: Mapping[Any, Any], row: int) -> None:
        for key in data:
            self._check_key(key, row)
        for key in sorted(self._required - data.keys()):
            guess = suggestion(key, [other for other in data if other not in self.schema])
            advice = "To allow that, give the spec a default or wrap it in Nullable."
            raise self._error(f"the schema lists it, but it is missing.{guess} {advice}", key, row)

    @contextmanager
    def _as_schema_errors(self, key: str, first_row: int) -> Iterator[None]:
        try:
            yield
        except BadValue as bad:
            raise self._error(bad.problem, key, first_row + bad.index) from None
        except RecursionError:
            raise self._error(
                "a list contains itself, or is nested too deeply. Flatten it.", key, first_row
            ) from None

    def _error(self, problem: str, key: str | None, row: int) -> SchemaError:
        location = [self._path, f"row {row}", None if key is None else f"column {key!r}"]
        return SchemaError(f"{', '.join(filter(None, location))}: {problem}", self._path, row, None, key)


def _stored_field(key: str, spec: Spec) -> Field:
    field = flatten(key, as_written(spec))
    return field._replace(dtype="int64") if field.dtype == TIME_DTYPE else field


def _stored_keys(schema: Mapping[str, Field]) -> dict[str, str]:
    """The columns that are stored under another key than their name."""
    keys = {name: field.key if field.source == "feature" else name for name, field in schema.items()}
    first_names: dict[tuple[str, bool], str] = {}
    for name, key in keys.items():
        if (first := first_names.setdefault((key, bool(schema[name].steps)), name)) != name:
            raise ValueError(f"the columns {first!r} and {name!r} would both be stored under the key {key!r}")
    return {name: key for name, key in keys.items() if key != name}


def _is_all_nan(column: Column) -> bool:
    """pandas represents a text column as all NaN if every value is missing."""
    values = column.values[column.present] if isinstance(column, Masked) else column
    return (
        isinstance(values, np.ndarray)
        and values.ndim == 1
        and values.dtype.kind == "f"
        and bool(np.isnan(values).all())
    )


def _has_rows(values: Any) -> bool:
    return hasattr(values, "__len__") and getattr(values, "ndim", 1) > 0


def bytes_in(column: Column, is_packed: bool) -> int:
    """The approximate size of `column` in bytes after it is lowered."""
    if isinstance(column, Ragged | Masked):
        return 8 * len(column) + bytes_in(column.values, is_packed)
    if isinstance(column, ArrayList):
        return sum(map(_bytes_in_item, column))
    if isinstance(column, BytesArray):
        return 16 * math.prod(column.shape) + column._flat().total_len()
    return column.nbytes if is_packed else int(column.size * (4 if column.dtype.kind == "f" else 8))


def _bytes_in_item(item: Any) -> int:
    if isinstance(item, list | tuple):
        return len(item) * _bytes_in_item(item[0]) if item else 0
    if hasattr(item, "getbands"):
        return 4 * math.prod(item.size)
    return len(item) if isinstance(item, bytes) else getattr(item, "nbytes", 8)
