"""From URLs to objects, by the rules that hold for local names."""

import errno
import fnmatch
import glob
import itertools
import posixpath
from collections.abc import Mapping
from typing import Any

from ..data_files import data_files
from ..shards import shards_among
from .location import Location, Object


def find_objects(urls: list[str], storage_options: Mapping[str, Any] | None) -> list[Object]:
    objects = []
    locations = (Location.of(url, storage_options) for url in urls)
    for _, group in itertools.groupby(locations, lambda location: (location.root, location.options)):
        first = (neighbours := list(group))[0]
        files = [each.key for each in neighbours if not (each.is_bucket and _is_folder(each.key))]
        found = dict(zip(files, first.store.find(files), strict=True))
        for location in neighbours:
            exact = found.get(location.key)
            is_marker = exact and not exact["size"] and location.is_bucket and listing(location, location.key)
            objects += [Object.of(first, exact)] if exact and not is_marker else _expand(location)
    return objects


def _is_folder(key: str) -> bool:
    return not posixpath.basename(key)


def listing(location: Location, folder: str, deep: bool = False) -> dict[str, Object]:
    """By key. Some tools mark a folder with an empty object, which is left out."""
    found = location.store.listing(folder, deep)
    folders = {folder.rstrip("/"), *(posixpath.dirname(each["key"]) for each in found)}
    return {
        each["key"]: Object.of(location, each) for each in found if each["size"] or each["key"] not in folders
    }


def _expand(location: Location) -> list[Object]:
    if not location.is_bucket:
        raise FileNotFoundError(
            errno.ENOENT, "Not found. A server cannot be listed, so name each file", location.url
        )
    key, is_written_name = location.key, False
    if glob.has_magic(key):
        pattern = key.split("/")
        plain = list(itertools.takewhile(lambda part: not glob.has_magic(part), pattern))
        listed = listing(location, "/".join(plain), deep=len(pattern) > len(plain) + 1 or "**" in pattern)
        keys = [each for each in listed if _matches(each.split("/"), pattern)]
    elif not (keys := list(listed := listing(location, key))) and not _is_folder(key):
        listed, is_written_name = listing(location, posixpath.dirname(key)), True
        keys = shards_among(key, listed)
    if not keys:
        raise FileNotFoundError(errno.ENOENT, "No such object, folder or shard set", location.url)
    urls = {listed[each].location.url: listed[each] for each in keys}
    return [urls[url] for url in data_files(list(urls), location.url, is_written_name)]


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """As in `glob`, no wildcard matches a hidden name."""
    if not (parts and pattern):
        return not (parts or pattern)
    is_allowed = not parts[0].startswith(".") or pattern[0].startswith(".")
    if pattern[0] == "**":
        return _matches(parts, pattern[1:] or ["*"]) or (is_allowed and _matches(parts[1:], pattern))
    return is_allowed and fnmatch.fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
