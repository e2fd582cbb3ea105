"""Infers the kind of one CSV column, and converts its cells to that kind."""

import base64
import copy
import re
from typing import Any

import numpy as np

from .. import _native
from .._columns.text import as_json
from .._schema.specs import TIME_DTYPE
from .._util.errors import SchemaError, warn
from .._util.extras import require
from ._common import bad_input
from ._csv_escapes import ALWAYS_MARKED, BASE64_START, LOOKS_LIKE_VALUE, MISSING_WORDS
from ._json_values import DECODER, JsonKey
from ._types import warn_of_long_numbers

pa = require("pyarrow", "arrow")
pc = require("pyarrow.compute", "arrow")

_MISSING = pa.array(MISSING_WORDS)
_ONE_GROUP = r"^-?[1-9]\d{0,2}[.,]\d{3}$"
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
    "list": (),
}


class CsvColumn:
    """Converts a column batch by batch. Its kind is the given one, or the narrowest that fits so far."""

    def __init__(
        self, name: str, given: str | None, own: str | None, shared: str | None, delimiter: str
    ) -> None:
        """`own` is the decimal mark that was given or that this column shows, and `shared` that of others."""
        self.name, self.kind, self._is_given = name, given or "empty", given is not None
        self._decimal = own or shared or ("," if delimiter == ";" else None)
        # Semicolons only suggest a decimal comma. "." separates thousands only if that comma is confirmed.
        self._is_decimal_known = (own or shared) is not None
        # A path and a value such as 1.234, whose mark is a guess. False once another value settles that.
        self._doubtful: tuple[str, str] | bool = own is None and shared != "." and delimiter != ","
        self._lists = JsonKey(given)
        self._has_marked_values: bool | None = None
        self._has_warned = False

    @property
    def form(self) -> str:
        """Rows that were written with another form must be written again."""
        return f"list of {self._lists.arrow_type()}" if self.kind == "list" else self.kind

    def parse_ahead(self, cells: Any) -> tuple[str, Any]:
        """The present kind, and the cells as plain numbers of it or None. It may run on any thread."""
        kind = self.kind
        is_plain = kind == "int64" or (
            kind.startswith("float") and not (self._decimal == "," and self._is_decimal_known)
        )
        return kind, _plain_numbers(cells, kind == "int64") if is_plain else None

    def convert(self, cells: Any, parsed: tuple[str, Any], path: str, first_row: int) -> Any:
        if parsed[0] == self.kind and (values := parsed[1]) is not None:
            return values if self.kind == "int64" else self._checked_floats(values, cells, None, path)
        if cells.null_count == len(cells):
            return cells if self.kind == "str" else pa.nulls(len(cells))
        if self._has_marked_values is None:
            first = next(filter(None, (cell.as_py() for cell in cells.drop_null())), "")
            self._has_marked_values = bool(re.match(f"'{LOOKS_LIKE_VALUE}", first)) if first else None
            if self._has_marked_values and not self._is_given:
                self.kind = "str"
            elif first.startswith("[") and self._lists.given != "str":
                self.kind = "list"
        if self.kind == "list":
            if (lists := self._parsed_lists(cells)) is not None:
                return lists
            self.kind = self._lists.given or "str"
        if self.kind == "str":
            return self._text(cells)
        normalized = None
        for kind in (self.kind,) if self._is_given else _WIDENINGS[self.kind]:
            is_plain = self._decimal != "," or not self._is_decimal_known or kind == "int64"
            values = self._parsed(cells, kind) if is_plain and kind != "missing" else None
            if values is None:
                normalized = self._normalized(cells) if normalized is None else normalized
                values = self._parsed(normalized, kind)
            if values is not None:
                self.kind = kind
                if kind.startswith("float"):
                    return self._checked_floats(values, cells, normalized, path)
                if kind == "int64" and normalized is not None:
                    self._note_doubt(cells, path)
                return cells if kind == "missing" else values
        self._report_non_numbers(cells, normalized, path, first_row)
        self.kind = "str"
        return self._text(cells)

    def report(self) -> None:
        """Gives the warnings that only the whole column can settle."""
        if self.kind == "list":
            self._lists.report(self.name)
        if self.kind.startswith(("float", "int")) and isinstance(self._doubtful, tuple):
            path, value = self._doubtful
            whole, mark = re.sub("[.,]", "", value), "." if "." in value else ","
            if not (self._is_decimal_known and mark == ","):
                warn(
                    f"{path}: in column {self.name!r}, {value} is read as "
                    f"{whole if self._is_decimal_known else 'a fraction'}, which is a guess. Pass "
                    f"--decimal {mark} "
                    f"if it is a fraction, or --decimal {',' if mark == '.' else '.'} if it means {whole}."
                )

    def _note_doubt(self, cells: Any, path: str) -> None:
        if self._doubtful:
            marked = pc.utf8_trim_whitespace(cells.filter(pc.match_substring_regex(cells, "[.,]")))
            if pc.match_substring_regex(marked, _ONE_GROUP).false_count:
                self._doubtful = False
            elif len(marked) and self._doubtful is True:
                self._doubtful = (path, marked[0].as_py())

    def _text(self, cells: Any) -> Any:
        """Undoes what `to_csv` does to text and bytes."""
        data = np.frombuffer(cells.buffers()[2] or b"", np.uint8)
        if not ((data == ord("'")) | (data == ord("$"))).any():
            return cells
        is_binary = pc.starts_with(cells, BASE64_START)
        marked = f"{ALWAYS_MARKED}|{LOOKS_LIKE_VALUE}" if self._has_marked_values else ALWAYS_MARKED
        if pc.starts_with(cells, "'").true_count:
            is_marked = pc.match_substring_regex(cells, f"^'({marked})")
            cells = pc.if_else(is_marked, pc.utf8_slice_codeunits(cells, 1), cells)
        if not is_binary.true_count:
            return cells
        decoded = pa.array(map(_from_base64, cells.filter(is_binary).to_pylist()), pa.binary())
        return pc.replace_with_mask(cells.cast(pa.binary()), is_binary.fill_null(False), decoded)

    def _parsed_lists(self, cells: Any) -> Any:
        """The cells as lists, if each is JSON as `to_csv` writes it."""
        texts, key = cells.to_pylist(), copy.deepcopy(self._lists)
        try:
            lists = [DECODER.decode(text) if text else None for text in texts]
            for text, items in zip(texts, lists, strict=True):
                if text and not (
                    isinstance(items, list) and (BASE64_START in text or as_json(items) == text)
                ):
                    return None
                key.observe(items)
            array = pa.array([key.nested(key.convert(items)) for items in lists], key.arrow_type())
        except (ValueError, TypeError, OverflowError, RecursionError):
            return None
        self._lists = key
        return array

    def _parsed(self, cells: Any, kind: str) -> Any:
        if kind == "missing":
            return cells if cells.null_count == len(cells) else None
        try:
            if kind == TIME_DTYPE:
                return _times(cells)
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
        if self.kind == TIME_DTYPE:
            return pc.replace_substring_regex(cells, r"(?:(\.\d{6})0+)?( UTC)?$", r"\1")
        if self._is_given and self.kind == "bool":
            cells = pc.replace_substring_regex(cells, "(?i)^(t|y|yes)$", "true")
            return pc.replace_substring_regex(cells, "(?i)^(f|n|no)$", "false")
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
        cells = pc.replace_substring(cells, ",", ".") if mark == "," else cells
        # pandas writes integers as floats if one is missing.
        return (
            pc.replace_substring_regex(cells, r"\.0{1,2}$", "")
            if self._is_given and self.kind == "int64"
            else cells
        )

    def _checked_floats(self, values: Any, cells: Any, normalized: Any, path: str) -> Any:
        """They stay float64 unless float32 was asked for, so that the writer sees what narrowing changes."""
        self._note_doubt(cells, path)
        if self.kind == "float64":
            texts = cells if normalized is None else normalized
            long = texts.filter(pc.match_substring_regex(texts, r"^-?\d{14}"))
            self._has_warned = self._has_warned or warn_of_long_numbers(self.name, long.to_pylist())
            return values
        singles = values.cast(pa.float32())
        if pc.is_inf(singles).true_count > pc.is_inf(values).true_count:
            raise bad_input(
                path, f"a value is too large for float32. Pass --type {self.name}=float64.", key=self.name
            )
        return singles if self._is_given else values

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
        if self.kind == TIME_DTYPE:
            problem = (
                f"{shown!r} is not a time in ISO 8601, with whole microseconds. Correct it, or keep it as "
                "str."
            )
        return bad_input(path, problem, f"data row {first_row + good + 1}", self.name)


def _from_base64(text: str) -> bytes:
    try:
        return base64.b64decode(text.removeprefix(BASE64_START).removesuffix('"}'), validate=True)
    except ValueError:
        return text.encode()


def _times(cells: Any) -> Any:
    """Reads ISO 8601. A time with no zone is taken as UTC."""
    is_zoned = pc.match_substring_regex(cells, r"[T ].*(Z|[-+]\d\d(:?\d\d)?)$")
    absent = pa.scalar(None, pa.string())
    zoned = pc.if_else(is_zoned, cells, absent).cast(pa.timestamp("us", "UTC"))
    return pc.coalesce(
        zoned.cast(pa.timestamp("us")), pc.if_else(is_zoned, absent, cells).cast(pa.timestamp("us"))
    )


def _exceeds(floats: Any, limit: int) -> bool:
    return bool((np.abs(floats.to_numpy(zero_copy_only=False)) > limit).any())


def _ends_and_text(cells: Any) -> tuple[Any, Any]:
    _, offsets, data = cells.buffers()
    return np.frombuffer(offsets, np.int32)[cells.offset :][: len(cells) + 1], np.frombuffer(
        data or b"?", np.uint8
    )


def _plain_numbers(cells: Any, are_whole: bool) -> Any:
    """The usual case, which needs no further checks. Otherwise None."""
    ends, text = _ends_and_text(cells)
    if cells.offset or (values := _native.plain_numbers(ends, text, are_whole)) is None:
        return None
    # Empty text is not null, but must become so.
    if np.count_nonzero(ends[1:] == ends[:-1]) != cells.null_count:
        return None
    return pa.Array.from_buffers(
        pa.from_numpy_dtype(values.dtype),
        len(cells),
        [cells.buffers()[0], pa.py_buffer(values)],
        cells.null_count,
    )


def _looks_like_ids(cells: Any, values: Any) -> bool:
    """Whether converting to numbers would lose a leading zero or plus, or digits of a very long integer."""
    ends, text = _ends_and_text(cells)
    starts = ends[:-1][np.diff(ends) > 1]
    first, second = text.take(starts), text[1:].take(starts)
    if ((first == ord("+")) | ((first == ord("0")) & (second != ord(".")) & (second | 32 != ord("e")))).any():
        return True
    return (
        values.type != pa.int64()
        and _exceeds(values, 2**53 - 1)
        and (pc.match_substring_regex(cells, r"^-?\d{16,}$").true_count > 0)
    )
