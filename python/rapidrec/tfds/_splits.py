"""Finds the shards of splits, and reads slices such as `train[:95%]` as TFDS does."""

from __future__ import annotations

import errno
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._storage.data_files import check_shard_sets
from .._util.errors import Error, suggestion
from ._folder import INFO, Folder

_FORMATS = ("tfrecord", "array_record")
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_NUMBERS = {"SHARD_X_OF_Y": "[0-9]+-of-[0-9]+", "SHARD_INDEX": "[0-9]+", "NUM_SHARDS": "[0-9]+"}
_BOUND = r"\s*(-?[0-9][0-9_]*(?:\.[0-9]*)?|-?\.[0-9]+)(%|shard)?\s*"


class Slice(NamedTuple):
    """A part of one split."""

    split: str
    start: float | None = None
    stop: float | None = None
    unit: str = ""
    """ "%", "shard", or "" for records."""

    @classmethod
    def parse(cls, text: str) -> Slice:
        split, bracket, rest = text.strip().partition("[")
        if not bracket:
            return cls(split)
        bounds = [re.fullmatch(f"(?:{_BOUND})?", each) for each in rest.removesuffix("]").split(":")]
        found = [bound for bound in bounds if bound and bound[1]]
        units = {bound[2] for bound in found} - {None}
        unit = next(iter(units), "")
        is_valid = rest.endswith("]") and all(bounds) and found and len(units) < 2 and split != "all"
        is_valid = is_valid and (unit == "%" or not any("." in bound[1] for bound in found))
        if not (is_valid and (len(bounds) == 2 or (len(bounds) == 1 and unit == "shard"))):
            raise ValueError(
                f"the split {text!r} is not understood. Write it like 'train', 'train[:95%]', "
                "'train[10:20]', 'train[:2shard]', 'train+test' or 'all'."
            )
        start, *stop = (float(bound[1].replace("_", "")) if bound and bound[1] else None for bound in bounds)
        return cls(split.strip(), start, stop[0] if stop else ((start or 0) + 1 or None), unit)

    @property
    def needs_counts(self) -> bool:
        return self.unit != "shard" and (self.start, self.stop) != (None, None)

    def shards_of(self, files: list[str]) -> list[str]:
        if self.unit != "shard":
            return files
        # To TFDS, a stop of 0 shards is the end.
        return files[int(self.start or 0) : int(self.stop or len(files))]

    def rows_of(self, records: int) -> range:
        """Its rows among the `records` of its shards."""
        if not self.needs_counts:
            return range(records)
        scale = (lambda bound: round(bound * records / 100)) if self.unit == "%" else int
        start, stop = scale(self.start or 0), records if self.stop is None else scale(self.stop)
        if max(abs(start), abs(stop)) > records:
            raise ValueError(f"the slice [{start}:{stop}] is past the {records} records of {self.split!r}")
        return range(records)[start:stop]


class _Split(NamedTuple):
    template: str
    shard_count: int


class Splits:
    """What `dataset_info.json` says of the files. Its counts are often wrong, so a listing comes first."""

    def __init__(self, folder: Folder, info: dict[str, Any]) -> None:
        self._folder = folder
        try:
            self._name = _text(info.get("name", ""))
            self._formats = [
                _text(info.get("fileFormat") or "tfrecord"),
                *map(_text, _list(info, "alternativeFileFormats")),
            ]
            self._splits = {_text(entry.get("name", "")): _split_of(entry) for entry in _list(info, "splits")}
        except (AttributeError, TypeError, ValueError) as error:
            raise folder.malformed(INFO, repr(error)) from None
        if not set(self._formats) & set(_FORMATS):
            raise Error(
                f"{folder.path} holds {self._formats[0]} files. Prepare it with "
                "file_format='tfrecord' or 'array_record'.",
                folder.path,
            )

    def slices(self, text: str) -> list[Slice]:
        if not isinstance(text, str):
            raise TypeError(f"split must be text such as 'train' or 'train[:95%]', not {text!r}")
        parsed = map(Slice.parse, text.split("+"))
        return [
            each for part in parsed for each in (map(Slice, self._splits) if part.split == "all" else [part])
        ]

    def shards(self, split: str) -> list[str]:
        """The files of the first format that has any."""
        for stored_as in (each for each in self._formats if each in _FORMATS):
            if files := sorted(map(self._folder.path_of, self._names(split, stored_as))):
                check_shard_sets(files)
                return files
        path, known = self._folder.path, list(self._splits)
        if split in known:
            raise FileNotFoundError(errno.ENOENT, f"The split {split!r} is listed, but has no files in", path)
        listed = ", ".join(map(repr, known))
        raise ValueError(f"there is no split {split!r} in {path}, only {listed}.{suggestion(split, known)}")

    def _names(self, split: str, stored_as: str) -> Sequence[str]:
        template, count = self._splits.get(split, _Split(_TEMPLATE, 0))
        named = {"DATASET": self._name, "SPLIT": split, "FILEFORMAT": stored_as}
        if not self._folder.can_list:
            return [_filled(template, named | _numbers_of(shard, count)) for shard in range(count)]
        placeholders = _NUMBERS | {name: re.escape(value) for name, value in named.items()}
        pattern = re.sub(r"\\\{(\w+)\\\}", lambda name: placeholders.get(name[1], ".*"), re.escape(template))
        return [name for name in self._folder.names(template.count("/")) if re.fullmatch(pattern, name)]


def _split_of(entry: dict[str, Any]) -> _Split:
    count = len(_list(entry, "shardLengths")) or min(int(entry.get("numShards") or 0), 10**6)
    return _Split(_text(entry.get("filepathTemplate") or _TEMPLATE), count)


def _numbers_of(shard: int, count: int) -> dict[str, str]:
    index, total = (f"{number:0{max(len(str(count)), 5)}}" for number in (shard, count))
    return {"SHARD_INDEX": index, "NUM_SHARDS": total, "SHARD_X_OF_Y": f"{index}-of-{total}"}


def _filled(template: str, values: dict[str, str]) -> str:
    return re.sub(r"\{(\w+)\}", lambda name: values.get(name[1], name[0]), template)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected a string, found {value!r}")
    return value


def _list(node: dict[str, Any], key: str) -> list[Any]:
    if not isinstance(value := node.get(key) or [], list):
        raise TypeError(f"{key} is not a list")
    return value
