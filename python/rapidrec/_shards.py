"""The names of sharded files: `train.tfrecord.gz` shards as `train-00003-of-00008.tfrecord.gz`."""

import os
import re

SHARD_NAME = r"(?s)(?P<stem>.*)-(?P<number>[0-9]+)-of-(?P<count>[0-9]+)(?P<suffix>(\.[^/\\]*)?)"


COMMIT_SUFFIX = ".rapidrec-commit"


def split_name(name: str) -> tuple[str, str]:
    """Splits a file name where its shard number goes: before the extension and any compression suffix."""
    parts = re.fullmatch(r"(?is)(.+?)((?:\.[a-z]\w*)??(?:\.(?:gz|gzip|zz|zlib|z))?)", name)
    return (parts[1], parts[2]) if parts else (name, "")


def shard_name(path: str, number: int, count: int) -> str:
    folder, name = os.path.split(path)
    stem, suffix = split_name(name)
    return os.path.join(folder, f"{stem}-{number:05}-of-{count:05}{suffix}")


def shards_of(path: str) -> list[str]:
    """The existing shards of the name that was given to `write`, in our style or in TensorFlow's."""
    folder, name = os.path.split(path)
    if not os.path.isdir(folder or "."):
        return []
    shards = filter(None, map(re.compile(SHARD_NAME).fullmatch, os.listdir(folder or ".")))
    styles = (split_name(name), (name, ""))
    return [os.path.join(folder, shard[0]) for shard in shards if (shard["stem"], shard["suffix"]) in styles]
