"""Picks the data files among the matches of a folder or a glob, whether local or remote."""

import errno
import os
import re
from collections import defaultdict

from .._util.errors import Error, warn
from .shards import SHARD_NAME

# Hidden files, job markers, temporary files, indexes and metadata.
_NOT_DATA = r"""(?ix)
    \..* | _(success|temporary|(common_)?metadata|started_\d+|committed_\d+)
    | (readme|licen[cs]e|notice)(\..*)? | thumbs\.db | desktop\.ini | (md5|sha\d+)sums
    | .*~ | .*\.(tmp|temp|partial|crdownload|download|incomplete|gstmp|bak|lock
                 |idx|index|tfindex|json|txt|md|ya?ml|pbtxt|spec|crc|md5|sha256|log)
"""


def is_data(name: str) -> bool:
    return not re.fullmatch(_NOT_DATA, name)


def data_files(matches: list[str], path: str, is_shard_set: bool) -> list[str]:
    """The data files among the matches of `path`, sorted. If `path` names a shard set, all are data."""
    files = sorted(match for match in matches if is_shard_set or is_data(os.path.basename(match)))
    if not files:
        raise FileNotFoundError(
            errno.ENOENT,
            "No data files here. Sub-folders and hidden, temporary, index and metadata files are ignored "
            "(name a file to read it anyway; '**' in a glob searches sub-folders)",
            path,
        )
    check_shard_sets(files)
    return files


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
