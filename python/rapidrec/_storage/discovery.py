"""Expands paths, globs, folders and URLs into a list of files."""

import errno
import glob
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from .._util.errors import suggestion, warn
from .data_files import data_files, is_data_folder
from .names import Source, is_url, local_path
from .partitions import has_only_partitions, partitioned_files
from .shards import COMMIT_SUFFIX, shards_of

if TYPE_CHECKING:
    from .remote.location import Object

_MAX_LISTINGS = 6


def find_files(
    source: Source, storage_options: Mapping[str, Any] | None = None
) -> "tuple[list[str], list[Object | None]]":
    """The name of each file, and its `Object` if it is remote."""
    return find_sources(source, storage_options)[:2]


def find_sources(
    source: Source, storage_options: Mapping[str, Any] | None
) -> "tuple[list[str], list[Object | None], list[str]]":
    """As `find_files`, and the partition keys. A list keeps its order.

    Paths are absolute, so that they stay valid if the working directory changes.
    """
    names = [source] if isinstance(source, str | bytes | os.PathLike) else source
    if not isinstance(names, Iterable):
        raise TypeError(f"source must be a path, a glob, a folder, a URL or a list of them, not {source!r}")
    files: list[tuple[str, Object | None]] = []
    partitions: set[tuple[str, ...]] = set()
    for are_urls, group in itertools.groupby(map(os.fsdecode, _listed(names)), is_url):
        if are_urls:
            from .remote.listing import find_objects

            for objects, keys in find_objects(list(group), storage_options):
                files += ((found.location.url, found) for found in objects)
                partitions.add(tuple(keys))
        else:
            for paths, keys in map(_expand, group):
                files += ((os.path.abspath(path), None) for path in paths)
                partitions.add(tuple(keys))
    if not files:
        raise FileNotFoundError(errno.ENOENT, "The list of files is empty")
    if len(partitions) > 1:
        listed = " and ".join(str(list(each)) for each in sorted(partitions))
        raise ValueError(
            f"the sources differ in their partition keys, {listed}. A glob gives files without them."
        )
    return [path for path, _ in files], [found for _, found in files], list(partitions.pop())


def _listed(names: Iterable[Any]) -> list[Any]:
    try:
        listed = list(names)
    except UnicodeDecodeError:
        raise TypeError("a file in text mode counts as a list of paths. Open records with 'rb'.") from None
    if any(hasattr(name, "read") and not isinstance(name, os.PathLike) for name in listed):
        raise TypeError("an open file must be the only source of its dataset. Give paths for several.")
    return listed


def _matches(path: str) -> list[str]:
    if os.path.isdir(path):
        return [os.path.join(path, entry) for entry in os.listdir(path)]
    return [path] if os.path.exists(path) else shards_of(path) or glob.glob(path, recursive=True)


def _matches_between_commits(path: str) -> list[str]:
    """The matches of `path`, at a time when no commit is replacing them.

    A listing may be from the middle of a commit that ends before it is noticed. So two listings must agree,
    and no commit may be found after either.
    """
    names = None if os.path.isdir(path) or glob.has_magic(path) else [os.path.basename(path)]
    quiet = None
    for _ in range(_MAX_LISTINGS):
        matches = sorted(_matches(path))
        busy = list(filter(_has_commit, _folders_of(path, matches)))
        if busy:
            from .commits import finish_commits

            busy = [folder for folder in busy if finish_commits(folder, names)]
        if not busy and matches == quiet:
            return matches
        quiet = None if busy else matches
    # Other writers keep adding files to the folder.
    return _matches(path)


def _folders_of(path: str, matches: list[str]) -> set[str]:
    if os.path.isdir(path):
        return {path}
    # A folder has no match while its only set is being replaced.
    unmatched = (
        glob.glob(os.path.dirname(path), recursive=True) if glob.has_magic(os.path.dirname(path)) else []
    )
    return {folder or "." for folder in (*map(os.path.dirname, (path, *matches)), *unmatched)}


def _has_commit(folder: str) -> bool:
    is_readable = os.path.isdir(folder) and os.access(folder, os.R_OK)
    return is_readable and any(name.endswith(COMMIT_SUFFIX) for name in os.listdir(folder))


def _warn_of_linked_folders(files: list[str]) -> None:
    """Wildcards follow links, so a link such as `latest` matches the files of its target a second time."""
    folders = {folder: os.path.realpath(folder) for folder in set(map(os.path.dirname, files))}
    if len(set(folders.values())) == len(folders):
        return
    first_names: dict[tuple[str, str], str] = {}
    for file in files:
        folder, name = os.path.split(file)
        if (first := first_names.setdefault((folders[folder], name), file)) != file:
            warn(f"{first} and {file} are the same file, so its records repeat. Use a narrower glob.")
            return


def _is_partitioned(path: str) -> bool:
    _, folders, files = next(os.walk(path), ("", [], []))
    return has_only_partitions(files, folders)


def _files_under(folder: str) -> Iterator[str]:
    for path in _matches_between_commits(folder):
        if not os.path.isdir(path):
            yield path
        elif is_data_folder(os.path.basename(path)):
            yield from _files_under(path)


def _expand(name: str) -> tuple[list[str], list[str]]:
    """The files, and their partition keys."""
    path = local_path(name)
    if os.path.exists(path) and not os.path.isdir(path):
        return [path], []
    if _is_partitioned(path):
        return partitioned_files(path, _files_under(path), os.path.exists)
    if not (matches := _matches_between_commits(path)) and not os.path.isdir(path):
        raise _not_found(path)
    is_shard_set = not os.path.isdir(path) and not glob.has_magic(path)
    files = data_files(
        [match for match in matches if not os.path.isdir(match)], path, is_shard_set, os.path.exists
    )
    _warn_of_linked_folders(files)
    return files, []


def _not_found(path: str) -> FileNotFoundError:
    if glob.has_magic(path):
        return FileNotFoundError(errno.ENOENT, "No file matches", path)
    folder, name = os.path.split(path)
    near = suggestion(name, os.listdir(folder or "."), 0.8) if os.path.isdir(folder or ".") else ""
    return FileNotFoundError(
        errno.ENOENT, f"No such file, folder or shard set{near and f' ({near[1:]})'}", path
    )
