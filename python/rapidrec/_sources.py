"""From what the user names to a list of files."""

import errno
import glob
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from ._errors import Error, suggestion, warn
from ._shards import COMMIT_SUFFIX, SHARD_NAME, shards_of

if TYPE_CHECKING:
    from ._remote.location import Object

PathLike: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = PathLike | Iterable[PathLike]

_SCHEME = r"([a-zA-Z][\w+.-]+)://"
# Hidden files, job markers, temporary files, indexes and metadata.
_NOT_DATA = r"""(?ix)
    \..* | _(success|temporary|(common_)?metadata|started_\d+|committed_\d+)
    | (readme|licen[cs]e|notice)(\..*)? | thumbs\.db | desktop\.ini | (md5|sha\d+)sums
    | .*~ | .*\.(tmp|temp|partial|crdownload|download|incomplete|gstmp|bak|lock
                 |idx|index|tfindex|json|txt|md|ya?ml|pbtxt|spec|crc|md5|sha256|log)
"""


def find_files(
    source: Source, storage_options: Mapping[str, Any] | None = None
) -> "tuple[list[str], list[Object | None]]":
    """The name of each file, and the object behind it if it is remote. A list keeps its order.

    Paths are absolute, so that they outlive a change of directory.
    """
    names = [source] if isinstance(source, str | bytes | os.PathLike) else source
    if not isinstance(names, Iterable):
        raise TypeError(f"source must be a path, a glob, a folder, a URL or a list of them, not {source!r}")
    files: list[tuple[str, Object | None]] = []
    for are_urls, group in itertools.groupby(map(os.fsdecode, names), is_url):
        if are_urls:
            from ._remote.listing import find_objects

            files += ((found.location.url, found) for found in find_objects(list(group), storage_options))
        else:
            files += ((os.path.abspath(path), None) for name in group for path in _expand(name))
    if not files:
        raise FileNotFoundError(errno.ENOENT, "The list of files is empty")
    return [path for path, _ in files], [found for _, found in files]


def is_url(name: str) -> bool:
    return "://" in name and re.match(_SCHEME, name) is not None and not name.startswith("file:")


def local_path(name: str) -> str:
    # Hadoop and Spark write their URLs with one slash.
    if scheme := re.match(f"{_SCHEME}|(file|dbfs|hdfs):(?=/)", name):
        if not name.startswith("file:"):
            raise ValueError(f"this takes a local path, not {scheme[0]} (copy or mount the files)")
        from urllib.request import url2pathname

        return url2pathname(name[scheme.end() :].removeprefix("localhost"))
    return os.path.expanduser(name)


def _matches(path: str) -> list[str]:
    if os.path.isdir(path):
        return [os.path.join(path, entry) for entry in os.listdir(path)]
    return [path] if os.path.exists(path) else shards_of(path) or glob.glob(path, recursive=True)


def _settled_matches(path: str) -> list[str]:
    """The matches, once no write is half-way through replacing them."""
    matches = _matches(path)
    folders = {os.path.dirname(match) or "." for match in (path, *matches)}
    busy = [
        folder
        for folder in folders
        if os.path.isdir(folder)
        and os.access(folder, os.R_OK)
        and any(name.endswith(COMMIT_SUFFIX) for name in os.listdir(folder))
    ]
    for folder in busy:
        from ._staging import finish_commits

        finish_commits(folder)
    return _matches(path) if busy else matches


def _expand(name: str) -> list[str]:
    path = local_path(name)
    if os.path.exists(path) and not os.path.isdir(path):
        return [path]
    if not (matches := _settled_matches(path)) and not os.path.isdir(path):
        raise _not_found(path)
    is_written_name = not os.path.isdir(path) and not glob.has_magic(path)
    return data_files([match for match in matches if not os.path.isdir(match)], path, is_written_name)


def is_data(name: str) -> bool:
    return not re.fullmatch(_NOT_DATA, name)


def data_files(matches: list[str], path: str, is_written_name: bool) -> list[str]:
    """Those of the matches of `path` that are to be read, in order."""
    files = sorted(match for match in matches if is_written_name or is_data(os.path.basename(match)))
    if not files:
        raise FileNotFoundError(
            errno.ENOENT,
            "No data files here, leaving out sub-folders and hidden, temporary, index and metadata files "
            "(name a file to read it anyway; '**' in a glob searches sub-folders)",
            path,
        )
    check_shard_sets(files)
    return files


def _not_found(path: str) -> FileNotFoundError:
    if glob.has_magic(path):
        return FileNotFoundError(errno.ENOENT, "No file matches", path)
    folder, name = os.path.split(path)
    near = suggestion(name, os.listdir(folder or "."), 0.8) if os.path.isdir(folder or ".") else ""
    return FileNotFoundError(
        errno.ENOENT, f"No such file, folder or shard set{near and f' ({near[1:]})'}", path
    )


def check_shard_sets(files: list[str]) -> None:
    sets: dict[str, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for shard in filter(None, map(re.compile(SHARD_NAME).fullmatch, files)):
        sets[f"{shard['stem']}-*{shard['suffix']}"][int(shard["count"])].add(int(shard["number"]))
    for name, by_count in sets.items():
        if len(by_count) > 1:
            counts = " and ".join(map(str, sorted(by_count)))
            raise Error(
                f"{name}: there are shards from sets of {counts}, so records would repeat. "
                f"Delete the stale set, or choose one with a glob such as '*-of-{max(by_count):05}*'.",
                name,
            )
        [(count, numbers)] = by_count.items()
        if len(numbers) < count:
            first = next(number for number in range(count) if number not in numbers)
            warn(f"{name}: {count - len(numbers)} of {count} shards are missing, such as number {first}.")
