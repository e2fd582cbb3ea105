"""From what the user names to a list of files."""

import errno
import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import TypeAlias

from ._errors import Error, suggestion, warn
from ._shards import COMMIT_SUFFIX, SHARD_NAME, shards_of

PathLike: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = PathLike | Iterable[PathLike]

# Hidden files, job markers, temporary files, indexes and metadata.
_NOT_DATA = r"""(?ix)
    \..* | _(success|temporary|(common_)?metadata|started_\d+|committed_\d+)
    | (readme|licen[cs]e|notice)(\..*)? | thumbs\.db | desktop\.ini | (md5|sha\d+)sums
    | .*~ | .*\.(tmp|temp|partial|crdownload|download|incomplete|gstmp|bak|lock
                 |idx|index|tfindex|json|txt|md|ya?ml|pbtxt|spec|crc|md5|sha256|log)
"""


def find_files(source: Source) -> list[str]:
    """Absolute paths, so that they outlive a change of directory. A list keeps its order."""
    names = [source] if isinstance(source, str | bytes | os.PathLike) else source
    if not isinstance(names, Iterable):
        raise TypeError(f"source must be a path, a glob, a folder or a list of them, not {source!r}")
    files = [os.path.abspath(path) for name in names for path in _expand(os.fsdecode(name))]
    if not files:
        raise FileNotFoundError(errno.ENOENT, "The list of files is empty")
    return files


def local_path(name: str) -> str:
    if scheme := re.match(r"([a-zA-Z][\w+.-]+)://", name):
        if scheme[1] != "file":
            raise ValueError(f"{scheme[0]} paths are not supported: copy or mount the files locally")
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
    is_not_data = re.compile(_NOT_DATA).fullmatch
    is_written_name = not os.path.isdir(path) and not glob.has_magic(path)
    candidates = (match for match in matches if is_written_name or not is_not_data(os.path.basename(match)))
    files = sorted(match for match in candidates if not os.path.isdir(match))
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
