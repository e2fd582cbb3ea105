"""Checks that an index is of some files, by their names and sizes. The core checks content as it reads."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from .._storage.discovery import find_files
from .._storage.names import PathLike, is_url, local_path
from .._util.errors import Error
from .format import IndexFile

_REMEDY = "The index is stale or is for other data. Save it again."


def portable_names(paths: Sequence[str]) -> list[str]:
    """The files' names, with as few of their folders as it takes to tell them apart."""
    segments = [path.replace(os.sep, "/").split("/") for path in paths]
    for depth in range(1, max(map(len, segments), default=0)):
        if len(set(names := ["/".join(each[-depth:]) for each in segments])) == len(set(paths)):
            return names
    return list(paths)


def open_index(path: PathLike, storage_options: Mapping[str, Any] | None) -> IndexFile:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"index must be a path or a URL, not {path!r}")
    if not is_url(name := os.fsdecode(path)):
        return IndexFile.open(os.path.abspath(local_path(name)))
    urls, objects = find_files(name, storage_options)
    if len(urls) > 1:
        raise ValueError(f"index must name one file, but it matches {urls[0]} and {len(urls) - 1} more")
    return IndexFile.open(urls[0], objects[0])


def for_files(index: IndexFile, paths: Sequence[str]) -> IndexFile:
    """`index` with one entry for each of `paths`. It must list exactly those files, in any order."""
    names, entries = portable_names(paths), {entry.name: entry for entry in index.entries}
    for path, name in zip(paths, names, strict=True):
        if name not in entries:
            raise Error(f"{path} is not among the files that {index.path} lists. {_REMEDY}", path)
    listed = [entry.name for entry in index.entries]
    for name in sorted(entries.keys() - set(names)):
        raise Error(
            f"{index.path} lists {name}, which is not among the dataset's files. {_REMEDY}", index.path
        )
    index = index._replace(entries=[entries[name] for name in names])
    # The sample and the rows of views depend on the order of the files.
    return index if names == listed else index._replace(sample=None, views={})


def check_sizes(index: IndexFile, paths: Sequence[str], sizes: Sequence[int]) -> None:
    for path, size, entry in zip(paths, sizes, index.entries, strict=True):
        if size != entry.size:
            raise Error(
                f"{path} has {size} bytes, but {entry.size} according to {index.path}. {_REMEDY}", path
            )
