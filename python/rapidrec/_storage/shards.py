"""Shard names. One shard of `train.tfrecord.gz` is `train-00003-of-00008.tfrecord.gz`."""

import os
import re
from collections.abc import Collection, Iterable

SHARD_NAME = r"(?s)(?P<stem>.*)-(?P<number>[0-9]+)-of-(?P<count>[0-9]+)(?P<suffix>(\.[^/\\]*)?)"
_AT_COUNT = r"(?s)(?P<stem>.+)@(?P<count>[0-9]{1,9})(?P<suffix>(\..*)?)"

COMMIT_SUFFIX = ".rapidrec-commit"


def split_name(name: str) -> tuple[str, str]:
    """Splits a file name where its shard number goes: before the extension and any compression suffix."""
    match = re.fullmatch(r"(?is)(.+?)((?:\.[a-z]\w*)??(?:\.(?:gz|gzip|zz|zlib|z|zst|zstd))?)", name)
    return (match[1], match[2]) if match else (name, "")


def shard_name(path: str, number: int, count: int) -> str:
    """All numbers in a set have the same width, so that the names sort in shard order."""
    name, width = os.path.basename(path), max(len(str(count - 1)), 5)
    stem, suffix = split_name(name)
    return f"{path.removesuffix(name)}{stem}-{number:0{width}}-of-{count:05}{suffix}"


def is_shard_set(names: Collection[str]) -> bool:
    """Whether the names are those of all the shards of a set, in order."""
    shards = (re.fullmatch(SHARD_NAME, name) for name in names)
    places = [shard and (int(shard["number"]), int(shard["count"])) for shard in shards]
    return bool(names) and places == [(number, len(names)) for number in range(len(names))]


def shards_among(path: str, siblings: Iterable[str]) -> list[str]:
    """The `siblings` that are shards of `path`, in rapidrec's naming style or in TensorFlow's.

    `name@N` and `name@N.gz` are the shards of a set of N.
    """
    name, parse = os.path.basename(path), re.compile(SHARD_NAME).fullmatch
    shards = {each: shard for each in siblings if (shard := parse(os.path.basename(each)))}

    def of_styles(*styles: tuple[str, str]) -> list[str]:
        return [each for each, shard in shards.items() if (shard["stem"], shard["suffix"]) in styles]

    if (found := of_styles(split_name(name), (name, ""))) or not (at := re.fullmatch(_AT_COUNT, name)):
        return found
    named = of_styles((at["stem"], at["suffix"]), split_name(at["stem"] + at["suffix"]))
    return [each for each in named if int(shards[each]["count"]) == int(at["count"])]


def shards_of(path: str) -> list[str]:
    folder = os.path.dirname(path)
    names = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
    return [os.path.join(folder, name) for name in shards_among(path, names)]
