"""Partitioned folders, whose sub-folders are named `key=value`, as Hive and Spark write them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import unquote

from .._util.errors import Error
from .data_files import Exists, data_files, is_data, is_data_folder

_MISSING = "__HIVE_DEFAULT_PARTITION__"


def is_partition(name: str) -> bool:
    return name.find("=") > 0 and not name.startswith(".")


def has_only_partitions(files: Iterable[str], folders: Iterable[str]) -> bool:
    """Whether a folder whose entries have these names is partitioned."""
    names = [name for name in folders if is_data_folder(name)]
    return bool(names) and all(map(is_partition, names)) and not any(map(is_data, files))


def partitioned_files(root: str, paths: Iterable[str], exists: Exists) -> tuple[list[str], list[str]]:
    """The data files among `paths`, which are all those under `root`, and the partition keys."""
    by_folders: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for path in paths:
        *inner, name = path.removeprefix(root).replace(os.sep, "/").lstrip("/").split("/")
        if is_data(name) and all(map(is_data_folder, inner)):
            by_folders[tuple(inner)].append(path)
    files: list[str] = []
    keys: list[str] = []
    for folders in sorted(by_folders, key=lambda names: list(map(_in_numeric_order, names))):
        own, first = [unquote(name.partition("=")[0]) for name in folders], by_folders[folders][0]
        if not all(map(is_partition, folders)) or len(set(own)) < len(own) or (files and own != keys):
            raise Error(
                f"{root} is partitioned, but {first} is not in one folder for each of the keys "
                f"{keys or own}. Move it, or use a glob, which gives no columns for the partitions.",
                first,
            )
        keys = own
        files += data_files(by_folders[folders], os.path.dirname(first), False, exists)
    return files or data_files([], root, False, exists), keys


def _in_numeric_order(name: str) -> list[str | int]:
    return [
        int(piece) if place % 2 else piece for place, piece in enumerate(re.split(r"([0-9]{1,99})", name))
    ]


def values_of(keys: list[str], paths: Iterable[str]) -> dict[str, set[str | None]]:
    """The values that each of `keys` has in the folders of `paths`. None is a missing one."""
    values: dict[str, set[str | None]] = {key: set() for key in keys}
    for folder in set(map(os.path.dirname, paths)) if keys else ():
        for key, name in zip(keys, folder.replace(os.sep, "/").split("/")[-len(keys) :], strict=True):
            values[key].add(None if (value := unquote(name.partition("=")[2])) == _MISSING else value)
    return values
