"""Picks the data files among the matches of a folder or a glob, whether local or remote."""

import errno
import glob
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from .._util.errors import Error, warn
from .shards import SHARD_NAME

# Hidden files, job markers, temporary files, indexes and metadata.
_NOT_DATA = r"""(?ix)
    \..* | _(success|temporary|(common_)?metadata|started_\d+|committed_\d+) | .*_\$folder\$
    | (readme|licen[cs]e|notice)(\..*)? | thumbs\.db | desktop\.ini | (md5|sha\d+)sums
    | .*~ | .*\.(tmp|temp|partial|crdownload|download|incomplete|gstmp|bak|lock|_copying_|inprogress
                 |idx|index|tfindex|json|txt|md|ya?ml|pbtxt|spec|crc|md5|sha256|log)
"""
# Where engines keep unfinished or failed attempts, and their logs. Other names may start with `_` too.
_NOT_DATA_FOLDER = r"""(?x)
    _temporary | __magic(_job-.*)?                              # Hadoop and Spark; the S3A committer
    | _(task_)?tmp\..* | _SCRATCH.* | _impala_insert_staging    # Hive and Impala
    | beam-temp-.*-[0-9a-f]{32} | temp-beam-.*                  # Beam
    | incomplete\.\w+_\d+\.\d+\.\d+ | \d+\.\d+\.\d+\.incomplete\w+  # TFDS
    | _spark_metadata | _delta_log | _logs | __MACOSX | __pycache__ | lost\+found
"""
_TFDS_SHARD = r"(?P<name>.+)-(?P<split>[^-]+)\.(tfrecord|array_record)-\d+-of-\d+"

Exists = Callable[[str], bool]


def is_data(name: str) -> bool:
    return not re.fullmatch(_NOT_DATA, name)


def is_data_folder(name: str) -> bool:
    return not (name.startswith(".") or re.fullmatch(_NOT_DATA_FOLDER, name))


def data_files(matches: list[str], path: str, is_shard_set: bool, exists: Exists) -> list[str]:
    """The data files among the matches of `path`, sorted. If `path` names a shard set, all are data.

    `exists` says whether there is a file of some name beside the matches.
    """
    files = sorted(set(matches))
    if not is_shard_set:
        files = [file for file in _outside_attempts(files, path) if is_data(os.path.basename(file))]
        files = [file for file in files if not _is_uncommitted(file, exists)]
    if not files:
        raise FileNotFoundError(
            errno.ENOENT,
            "No data files here. Sub-folders and hidden, temporary, index and metadata files are ignored "
            "(name a file to read it anyway; '**' in a glob searches sub-folders)",
            path,
        )
    check_shard_sets(files)
    if not is_shard_set:
        _warn_of_tfds_splits(files, exists)
    _warn_of_unpadded_numbers(files)
    return files


def _outside_attempts(files: list[str], pattern: str) -> list[str]:
    """Leaves out the files in folders of unfinished attempts, unless `pattern` spells out such a folder."""
    if not glob.has_magic(pattern):
        return files
    named = set(_segments(pattern))
    ignored = {
        folder
        for folder in set(map(os.path.dirname, files))
        if any(re.fullmatch(_NOT_DATA_FOLDER, name) for name in set(_segments(folder)) - named)
    }
    return [file for file in files if os.path.dirname(file) not in ignored] if ignored else files


def _segments(path: str) -> list[str]:
    return path.replace(os.sep, "/").split("/")


def _is_uncommitted(file: str, exists: Exists) -> bool:
    """Databricks writes parts in place, and marks each transaction as started and then as committed."""
    if "-tid-" not in file or not (part := re.fullmatch(r"(.*)part-\d+-tid-(\d+)-[^/\\]*", file)):
        return False
    return exists(f"{part[1]}_started_{part[2]}") and not exists(f"{part[1]}_committed_{part[2]}")


def _warn_of_tfds_splits(files: list[str], exists: Exists) -> None:
    splits: dict[str, set[str]] = defaultdict(set)
    for file in files:
        if "-of-" in file and (shard := re.fullmatch(_TFDS_SHARD, name := os.path.basename(file))):
            splits[file.removesuffix(name)].add(shard["split"])
    for folder, names in splits.items():
        if len(names) > 1 and exists(f"{folder}dataset_info.json"):
            warn(
                f"{folder or '.'} is a TensorFlow Datasets folder, and its splits are being read together: "
                f"{', '.join(sorted(names))}. To read one, use rapidrec.tfds.load(folder, split)."
            )


def _warn_of_unpadded_numbers(files: list[str]) -> None:
    if len(set(map(len, files))) == 1:
        return
    latest: dict[tuple[str, ...], tuple[list[int], str]] = {}
    for file in files:
        pieces = re.split(r"([0-9]+)", file)
        text, numbers = tuple(pieces[::2]), list(map(int, pieces[1::2]))
        earlier_numbers, earlier = latest.get(text, (numbers, file))
        if numbers < earlier_numbers:
            warn(
                f"the files are read in alphabetical order, so {earlier} comes before {file}. For numeric "
                "order, pass a list of the paths, or number the files with leading zeros."
            )
            return
        latest[text] = (numbers, file)


def _shard_sets(files: Iterable[str]) -> dict[str, dict[int, list[re.Match[str]]]]:
    """The shards of each name, by the count that their names give."""
    sets: dict[str, dict[int, list[re.Match[str]]]] = defaultdict(lambda: defaultdict(list))
    for shard in filter(None, map(re.compile(SHARD_NAME).fullmatch, files)):
        sets[f"{shard['stem']}-*{shard['suffix']}"][int(shard["count"])].append(shard)
    return sets


def check_shard_sets(files: list[str]) -> None:
    for name, by_count in _shard_sets(files).items():
        if len(by_count) > 1:
            counts = " and ".join(map(str, sorted(by_count)))
            raise Error(
                f"{name}: there are shards from sets of {counts}, so records would repeat. "
                f"Delete the stale set, or choose one with a glob such as '*-of-{max(by_count):05}*'.",
                name,
            )
        [(count, shards)] = by_count.items()
        if len(numbers := {int(shard["number"]) for shard in shards}) < count:
            first = next(number for number in range(count) if number not in numbers)
            warn(f"{name}: {count - len(numbers)} of {count} shards are missing, such as number {first}.")


def missing_shards(files: Iterable[str]) -> Iterator[str]:
    """The names that would complete the shard sets among `files`."""
    for count, shards in (each for by_count in _shard_sets(files).values() for each in by_count.items()):
        numbers, shard = {int(shard["number"]) for shard in shards}, shards[0]
        before, after = shard.string[: shard.start("number")], shard.string[shard.end("number") :]
        width = min(len(each["number"]) for each in shards)
        # Some sets are numbered from 1.
        first = int(count in numbers)
        yield from (f"{before}{n:0{width}}{after}" for n in range(first, first + count) if n not in numbers)
