"""Infers the kind of one CSV column, and converts its cells to that kind."""

from typing import Any

import numpy as np

from .._util.errors import SchemaError, warn
from .._util.extras import require
from ._common import bad_input

pa = require("pyarrow", "arrow")
pc = require("pyarrow.compute", "arrow")

# In a numeric column these mean a missing value. In a text column they stay text.
_MISSING = pa.array(["", "na", "n/a", "#n/a", "null", "none", "nil", "?", "-", "\\n"])
_SPACES = " \u00a0\u202f'\u2019"
_AMOUNT = r"^[-(]?(\p{Sc}\pZ?-?\d[\d.,\pZ]*|\d[\d.,\pZ]*[\p{Sc}%])\)?$"
# The kinds to try for the next batch, narrowest first, given the column's kind so far.
_WIDENINGS = {
    "empty": ("missing", "int64", "float32", "bool"),
    "missing": ("missing", "int64", "float32", "bool"),
    "int64": ("int64", "float32"),
    "float32": ("float32",),
    "bool": ("bool",),
    "str": (),
}


class CsvColumn:
    """Converts a column batch by batch. Its kind is the given one, or the narrowest that fits so far."""

    def __init__(self, name: str, given: str | None, decimal: str | None, delimiter: str) -> None:
        self.name, self.kind, self._is_given = name, given or "empty", given is not None
        self._decimal = decimal or ("," if delimiter == ";" else None)
        # Semicolons only suggest a decimal comma. "." separates thousands only if that comma is confirmed.
        self._is_decimal_known = decimal is not None
        self._has_warned = False

    def convert(self, cells: Any, path: str, first_row: int) -> Any:
        if self.kind == "str" or cells.null_count == len(cells):
            return cells if self.kind == "str" else pa.nulls(len(cells))
        normalized = None
        for kind in (self.kind,) if self._is_given else _WIDENINGS[self.kind]:
            is_plain = self._decimal != "," or not self._is_decimal_known or kind == "int64"
            values = self._parsed(cells, kind) if is_plain and kind != "missing" else None
            if values is None:
                normalized = self._normalized(cells) if normalized is None else normalized
                values = self._parsed(normalized, kind)
            if values is not None:
                self.kind = kind
                return cells if kind == "missing" else self._narrowed(values, path)
        self._report_non_numbers(cells, normalized, path, first_row)
        self.kind = "str"
        return cells

    def _parsed(self, cells: Any, kind: str) -> Any:
        if kind == "missing":
            return cells if cells.null_count == len(cells) else None
        try:
            if kind == "bool":
                is_word = pc.is_in(pc.ascii_lower(cells.drop_null()), pa.array(["true", "false"]))
                return cells.cast(pa.bool_()) if self._is_given or is_word.false_count == 0 else None
            # A cast that fails still tries every cell, which is slow. Most failures show in the first ones.
            for sample in (cells[:32], cells):
                values = sample.cast(pa.int64() if kind == "int64" else pa.float64())
        except pa.ArrowInvalid:
            return None
        return values if self._is_given or not _looks_like_ids(cells, values) else None

    def _normalized(self, cells: Any) -> Any:
        """The cells with numbers spelled as Arrow reads them, and words for "missing" as nulls."""
        cells = pc.utf8_trim_whitespace(cells)
        cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), _MISSING), pa.scalar(None, pa.string()), cells)
        mark = self._decimal or "."
        if not pc.any(pc.match_substring_regex(cells[:1000].drop_null(), r"^[-+\x{2212}]?[\d.,]")).as_py():
            return cells
        # A plus before more than 6 digits marks a telephone number, so that plus is kept.
        cells = pc.replace_substring_regex(
            pc.replace_substring(cells, "\u2212", "-"), r"^\+(\d{1,6}$|\d*[.,])", r"\1"
        )
        groups = _SPACES + ({".": ",", ",": "."}[mark] if self._is_decimal_known else "")
        is_grouped = pc.match_substring_regex(cells, rf"^-?[1-9]\d{{0,2}}([{groups}]\d{{3}})+([{mark}]\d+)?$")
        if is_grouped.true_count and (
            self._is_given or pc.any(pc.match_substring_regex(cells, "[.,]")).as_py()
        ):
            cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, f"[{groups}]", ""), cells)
        return pc.replace_substring(cells, ",", ".") if mark == "," else cells

    def _narrowed(self, values: Any, path: str) -> Any:
        if self.kind != "float32":
            return values
        singles = values.cast(pa.float32())
        if not (self._is_given or self._has_warned) and _exceeds(values, 2**24):
            self._has_warned = True
            warn(
                f"{path}: column {self.name!r} is stored as float32, which keeps about 7 digits. "
                f"To keep them all, pass --type {self.name}=float64."
            )
        if pc.is_inf(singles).true_count > pc.is_inf(values).true_count:
            raise bad_input(
                path, f"a value is too large for float32. Pass --type {self.name}=float64.", key=self.name
            )
        return singles

    def _report_non_numbers(self, cells: Any, normalized: Any, path: str, first_row: int) -> None:
        """Raises or warns about cells that are not numbers, unless the column is clearly text."""
        is_number = pc.match_substring_regex(normalized, r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
        if self._is_given:
            raise self._type_error(cells, normalized, path, first_row)
        has_comma = pc.match_substring_regex(normalized, r"^-?\d[\d.,]*,\d[\d.]*$")
        numbers = is_number.true_count + (len(cells) if self.kind in ("int64", "float32") else 0)
        if has_comma.true_count and has_comma.true_count == is_number.false_count:
            row = pc.index(has_comma, True).as_py()
            problem = (
                f"the comma in {cells[row].as_py()!r} may be a decimal mark, a thousands separator or text. "
                f"Choose with --decimal , or --decimal . or --type {self.name}=str."
            )
            raise bad_input(path, problem, f"data row {first_row + row + 1}", self.name)
        has_unit = pc.match_substring_regex(normalized, _AMOUNT)
        if has_unit.true_count and has_unit.true_count == is_number.false_count:
            warn(
                f"{path}: column {self.name!r} is stored as text, because its numbers have a currency or "
                f"percent sign, as in {cells.filter(has_unit)[0].as_py()!r}. "
                f"Remove those, or pass --type {self.name}=str."
            )
        elif 0 < is_number.false_count <= numbers / 2:
            row = pc.index(is_number, False).as_py()
            warn(
                f"{path}: column {self.name!r} is mostly numbers, but is stored as text because data row "
                f"{first_row + row + 1} has {cells[row].as_py()[:40]!r}. "
                f"Correct that, or pass --type {self.name}=str."
            )

    def _type_error(self, cells: Any, normalized: Any, path: str, first_row: int) -> SchemaError:
        good, bad = 0, len(cells)
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (
                (good, middle) if self._parsed(normalized[good:middle], self.kind) is None else (middle, bad)
            )
        shown = cells[good].as_py()[:40]
        problem = f"{shown!r} is not {self.kind}. Correct it, or choose another --type or --decimal."
        return bad_input(path, problem, f"data row {first_row + good + 1}", self.name)


def _exceeds(floats: Any, limit: int) -> bool:
    return bool((np.abs(floats.to_numpy(zero_copy_only=False)) > limit).any())


def _looks_like_ids(cells: Any, values: Any) -> bool:
    """Whether converting to numbers would lose a leading zero or plus, or digits of a very long integer."""
    _, offsets, data = cells.buffers()
    ends, text = (
        np.frombuffer(offsets, np.int32)[cells.offset :][: len(cells) + 1],
        np.frombuffer(data or b"?", np.uint8),
    )
    starts = ends[:-1][np.diff(ends) > 1]
    first, second = text.take(starts), text[1:].take(starts)
    if ((first == ord("+")) | ((first == ord("0")) & (second != ord(".")) & (second | 32 != ord("e")))).any():
        return True
    return (
        values.type != pa.int64()
        and _exceeds(values, 2**53 - 1)
        and (pc.match_substring_regex(cells, r"^-?\d{16,}$").true_count > 0)
    )
