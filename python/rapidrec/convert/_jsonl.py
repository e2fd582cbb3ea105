"""Converts JSON Lines to records. The first pass finds each key's kind, and the second pass writes."""

import base64
import gzip
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

from .._schema.media import Raw
from .._schema.specs import Nullable, Spec, Steps, VarLen
from .._storage.names import PathLike
from .._write import write
from ._common import Converted, WriteOptions, bad_input, check_typed_keys, given_types, input_files

_KINDS = {bool: "int64", int: "int64", float: "float32", str: "str", bytes: "str"}
# JSON has no numbers for these, so they are written as text.
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_MAX_LINE = 256 << 20


@dataclass
class _Key:
    """The inferred type of one key's values. `depth` is how deeply they are nested in lists."""

    given: str | None
    kind: str | None = None
    depth: int = 0
    has_null_items: bool = False
    has_not_finite: bool = False

    def observe(self, value: Any, depth: int = 0) -> None:
        self.depth = max(self.depth, depth + isinstance(value, list))
        if isinstance(value, list):
            for item in value:
                self.observe(item, depth + 1)
        elif value is None:
            self.has_null_items |= depth > 0
        elif isinstance(value, dict):
            raise ValueError("a list mixes objects with other values.")
        elif self.given:
            self.convert(value)
        elif value in _NOT_FINITE:
            self.has_not_finite = True
        elif "str" in (kinds := {_KINDS[type(value)], self.kind} - {None}) and len(kinds) > 1:
            raise ValueError("it holds both numbers and text. Choose with --type.")
        else:
            self.kind = "float32" if len(kinds) > 1 else kinds.pop()

    @property
    def dtype(self) -> str:
        return self.given or ("float32" if self.has_not_finite and self.kind != "str" else self.kind or "str")

    def spec(self) -> Spec:
        if self.dtype == "float64":
            return Nullable(Raw("float64", None if self.depth else ()))
        items = VarLen("bytes" if self.dtype == "str" else self.dtype)
        has_steps = self.depth == 2 or (self.depth == 1 and self.has_null_items)
        return Nullable(Steps(Nullable(items)) if has_steps else items)

    def convert(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self.convert, value))
        if value is None or self.dtype == "str":
            return value if isinstance(value, str | bytes | None) else json.dumps(value)
        try:
            number = float(value) if self.dtype.startswith("float") else int(value)
            if isinstance(value, str) or number == value or isinstance(number, float):
                return number
        except (ValueError, OverflowError):
            pass
        raise ValueError(f"{str(value)[:40]!r} is not {self.dtype}. Correct it, or choose another --type.")


def from_jsonl(
    source: PathLike,
    destination: PathLike,
    *,
    types: Mapping[str, Any] | None = None,
    **options: Unpack[WriteOptions],
) -> Converted:
    """Converts JSON Lines files to TFRecord, with one record for each line.

    Each line must hold one object. Nested keys are joined by "/". For a null, the record omits that key.

    Args:
        source: A file, a glob or a folder.
        destination: The output path, as for `rapidrec.write`.
        types: Maps keys to types, as for `from_csv`.
    """
    paths, given = input_files(source, (".jsonl", ".ndjson", ".json")), given_types(types)
    keys: dict[str, _Key] = {}
    count = 0
    for path, line, row in _rows(paths):
        count += 1
        for name, value in row.items():
            try:
                (keys.get(name) or keys.setdefault(name, _Key(given.get(name)))).observe(value)
            except (ValueError, RecursionError) as error:
                raise bad_input(path, str(error), f"line {line}", name) from None
    if not count:
        raise bad_input(paths[0], "the file has no rows.")
    check_typed_keys(given, keys, paths[0])

    class Rows:
        def __len__(self) -> int:
            return count

        def __iter__(self) -> Iterator[dict[str, Any]]:
            for _, _, row in _rows(paths):
                yield {name: keys[name].convert(value) for name, value in row.items() if value is not None}

    return Converted(
        write(destination, Rows(), {name: key.spec() for name, key in keys.items()}, **options), count
    )


def _rows(paths: list[str]) -> Iterator[tuple[str, int, dict[str, Any]]]:
    for path in paths:
        opened: Any = gzip.open if path.lower().endswith(".gz") else open
        # Bad bytes are kept until their line is reached, so that the error can name it.
        with opened(path, "rt", encoding="utf-8", errors="surrogateescape") as file:
            for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1):
                try:
                    if line.strip(" \t\n\ufeff"):
                        yield path, number, _row(line)
                except (ValueError, RecursionError) as error:
                    raise bad_input(path, str(error), f"line {number}") from None


def _row(line: str) -> dict[str, Any]:
    if len(line) == _MAX_LINE:
        raise ValueError("the line exceeds the limit of 256 MiB.")
    try:
        row = json.loads(line.encode().decode("utf-8-sig"), object_pairs_hook=_flattened)
    except UnicodeError:
        raise ValueError("the text is not UTF-8. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        row = error
    if not isinstance(row, dict):
        cause = f" ({row.msg}, at column {row.colno})" if isinstance(row, json.JSONDecodeError) else ""
        raise ValueError(
            f"the line is not one JSON object{cause}. If the file is one array, or is indented, "
            "`jq -c '.[]'` or `jq -c .` converts it to JSON Lines."
        )
    return row


def _flattened(pairs: list[tuple[str, Any]]) -> dict[str, Any] | bytes:
    """Flattens one JSON object. The parser has already called this on the objects nested in it."""
    if len(pairs) == 1 and pairs[0][0] == "$base64" and isinstance(pairs[0][1], str):
        return base64.b64decode(pairs[0][1], validate=True)
    flat: dict[str, Any] = {}
    for key, value in pairs:
        if value and isinstance(value, list) and all(isinstance(item, dict) for item in value):
            value = {
                name: [item.get(name) for item in value]
                for name in dict.fromkeys(n for i in value for n in i)
            }
        inner = (
            {f"{key}/{name}": item for name, item in value.items()}
            if isinstance(value, dict)
            else {key: value}
        )
        if repeated := flat.keys() & inner.keys():
            raise ValueError(f"the key {min(repeated)!r} appears twice. Remove or rename one.")
        flat |= inner
    return flat
