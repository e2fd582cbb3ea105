"""Strings and CSV."""

import csv
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._columns.nested import splits_of
from .._util.errors import SchemaError
from ._composites import RaggedTensor
from ._tensor import DType, Tensor, as_dtype, one_string, strings_of, tensor


def _each(function: Callable[..., Any], dtype: Any, *inputs: Any) -> Tensor:
    arrays = np.broadcast_arrays(*(np.asarray(strings_of(each, "the input")) for each in inputs))
    results = list(map(function, *(array.flat for array in arrays)))
    return np.array(results, dtype).reshape(arrays[0].shape).view(Tensor)


def as_bytes(bytes_or_text: str | bytes, encoding: str = "utf-8") -> bytes:
    """Encodes text, and leaves bytes as they are."""
    return (
        bytes_or_text.encode(encoding) if isinstance(bytes_or_text, str) else bytes(memoryview(bytes_or_text))
    )


def as_text(bytes_or_text: str | bytes, encoding: str = "utf-8") -> str:
    """Decodes bytes, and leaves text as it is."""
    return bytes_or_text if isinstance(bytes_or_text, str) else str(bytes_or_text, encoding)


def length(input: Any, unit: str = "BYTE", name: str | None = None) -> Tensor:
    """The length of each string, in bytes or with `unit="UTF8_CHAR"` in characters."""
    return _each(len if unit == "BYTE" else lambda text: len(text.decode()), np.int32, input)


def join(inputs: Sequence[Any], separator: str = "", name: str | None = None) -> Tensor:
    """Joins the strings at equal places of several tensors."""
    return _each(lambda *parts: as_bytes(separator).join(parts), object, *inputs)


def strip(input: Any, name: str | None = None) -> Tensor:
    """Removes white space from both ends."""
    return _each(bytes.strip, object, input)


def lower(input: Any, name: str | None = None) -> Tensor:
    """Makes ASCII letters lowercase."""
    return _each(bytes.lower, object, input)


def split(input: Any, sep: Any = None, maxsplit: int = -1, name: str | None = None) -> Any:
    """Cuts each string at `sep`, or at white space. A vector of strings gives a ragged tensor."""
    strings, separator = strings_of(input, "input"), None if sep is None else one_string(sep, "sep") or None
    pieces = [text.split(separator, maxsplit) for text in strings.ravel().tolist()]
    result: Any = np.array([piece for row in pieces for piece in row], object).view(Tensor)
    if strings.ndim > 1:
        raise ValueError(f"input must be one string or a vector, but has the shape {strings.shape}")
    return RaggedTensor(result, tensor(splits_of(list(map(len, pieces))))) if strings.ndim else result


def regex_replace(
    input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None
) -> Tensor:
    """Replaces the matches of a pattern, in the syntax of Python's `re`."""
    compiled, text = (
        re.compile(one_string(pattern, "pattern").decode(), re.ASCII),
        one_string(rewrite, "rewrite").decode(),
    )
    return _each(
        lambda each: compiled.sub(text, each.decode(), 0 if replace_global else 1).encode(), object, input
    )


def _number(text: str, dtype: DType) -> Any:
    try:
        if "_" not in text and (dtype.is_floating or dtype.min <= int(text) <= dtype.max):
            return float(text) if dtype.is_floating else int(text)
    except ValueError:
        pass
    raise SchemaError(f"{text[:40]!r} is not a valid {dtype!r}")


def to_number(input: Any, out_type: Any = DType.float32, name: str | None = None) -> Tensor:
    """Parses each string as a number."""
    dtype = as_dtype(out_type)
    return _each(lambda text: _number(text.decode(errors="replace"), dtype), dtype.dtype, input)


def decode_csv(
    records: Any,
    record_defaults: Sequence[Any],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """Parses lines into a tensor for each column. A default gives its dtype. An empty one is required."""
    lines = strings_of(records, "records")
    defaults = [
        tensor(np.empty(0, each.dtype)) if isinstance(each, DType) else tensor(each)
        for each in record_defaults
    ]
    dtypes, columns = [as_dtype(each.dtype) for each in defaults], [list[Any]() for _ in defaults]
    quoting: Any = csv.QUOTE_MINIMAL if use_quote_delim else csv.QUOTE_NONE
    for number, line in enumerate(lines.ravel().tolist()):
        try:
            # Latin-1 keeps every byte.
            [cells] = csv.reader(
                [line.decode("latin-1")], delimiter=field_delim, quoting=quoting, strict=True
            )
        except csv.Error as error:
            raise SchemaError(f"line {number} of the records is not valid CSV ({error})") from None
        cells = (
            cells if select_cols is None else [cells[place] for place in select_cols if place < len(cells)]
        )
        if len(cells) != len(defaults):
            raise SchemaError(f"line {number} of the records has {len(cells)} fields, not {len(defaults)}")
        for place, (cell, default, dtype) in enumerate(zip(cells, defaults, dtypes, strict=True)):
            if cell not in ("", na_value):
                columns[place].append(
                    cell.encode("latin-1") if dtype is DType.string else _number(cell, dtype)
                )
            elif default.size:
                columns[place].append(default.ravel().tolist()[0])
            else:
                raise SchemaError(f"line {number} of the records lacks field {place}, which has no default")
    return [
        np.array(column, dtype.dtype).reshape(lines.shape).view(Tensor)
        for column, dtype in zip(columns, dtypes, strict=True)
    ]
