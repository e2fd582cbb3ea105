"""Distinguishes local paths from URLs."""

import os
import re
from collections.abc import Iterable
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = PathLike | Iterable[PathLike]

_SCHEME = r"([a-zA-Z][\w+.-]+)://"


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
