"""Expands URLs into a list of objects, by the same rules as for local paths."""

import errno
import fnmatch
import glob
import itertools
import posixpath
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from ..data_files import data_files, is_data
from ..partitions import has_only_partitions, partitioned_files
from ..shards import shards_among
from .location import Location, Object

# The objects, and their partition keys.
Found: TypeAlias = tuple[list[Object], list[str]]


def find_objects(urls: list[str], storage_options: Mapping[str, Any] | None) -> Iterator[Found]:
    """What each of `urls` names."""
    locations = (Location.of(url, storage_options) for url in urls)
    for _, group in itertools.groupby(locations, lambda location: (location.root, location.options)):
        first = (same_store := list(group))[0]
        files = [each.key for each in same_store if not (each.is_bucket and _is_folder(each.key))]
        found = dict(zip(files, first.store.find(files), strict=True))
        for location in same_store:
            exact = found.get(location.key)
            is_marker = exact and not exact["size"] and location.is_bucket and listing(location, location.key)
            yield ([Object.of(first, exact)], []) if exact and not is_marker else _expand(location)


def _is_folder(key: str) -> bool:
    return not posixpath.basename(key)


def listing(location: Location, folder: str, deep: bool = False) -> dict[str, Object]:
    """The objects in `folder`, by key, without the empty objects that some tools use to mark folders."""
    found = location.store.listing(folder, deep)
    folders = {folder.rstrip("/"), *(posixpath.dirname(each["key"]) for each in found)}
    return {
        each["key"]: Object.of(location, each) for each in found if each["size"] or each["key"] not in folders
    }


def _expand(location: Location) -> Found:
    if not location.is_bucket:
        raise FileNotFoundError(
            errno.ENOENT, "Not found. A server cannot be listed, so name each file", location.url
        )
    key, is_shard_set = location.key, False
    if glob.has_magic(key):
        listed, keys = _globbed(location)
    else:
        keys = list(listed := listing(location, key))
        if not any(is_data(posixpath.basename(each)) for each in keys) and (found := _partitioned(location)):
            return found
        if not keys and not _is_folder(key):
            listed, is_shard_set = listing(location, posixpath.dirname(key)), True
            keys = shards_among(key, listed)
    if not keys:
        raise FileNotFoundError(errno.ENOENT, "No such object, folder or shard set", location.url)
    urls = {listed[each].location.url: listed[each] for each in keys}
    beside = {found.location.url for found in listed.values()}
    return [urls[url] for url in data_files(list(urls), location.url, is_shard_set, beside.__contains__)], []


def _globbed(location: Location) -> tuple[dict[str, Object], list[str]]:
    """What had to be listed, and the keys in it that match."""
    pattern = location.key.split("/")
    plain = list(itertools.takewhile(lambda segment: not glob.has_magic(segment), pattern))
    listed = listing(location, "/".join(plain), deep=len(pattern) > len(plain) + 1 or "**" in pattern)
    return listed, [each for each in listed if _matches(each.split("/"), pattern)]


def object_at(url: str) -> Object | None:
    """The object of exactly this name, unless it only marks a folder."""
    location = Location.of(url, None)
    if location.is_bucket and _is_folder(location.key):
        return None
    [found] = location.store.find([location.key])
    is_marker = found and not found["size"] and location.is_bucket and listing(location, location.key)
    return Object.of(location, found) if found and not is_marker else None


def objects_named(url: str, is_wanted: Callable[[str], bool]) -> list[Object]:
    """Files of any format: one object, the matches of a glob, or the wanted objects of a folder."""
    location, exact = Location.of(url, None), object_at(url)
    if not location.is_bucket or exact:
        return [exact] if exact else []
    if glob.has_magic(location.key):
        listed, keys = _globbed(location)
        return [listed[key] for key in keys]
    return [found for key, found in listing(location, location.key).items() if is_wanted(key)]


def _partitioned(location: Location) -> Found | None:
    """The files of a folder that has no data of its own, if it has only partitions."""
    urls = {each.location.url: each for each in listing(location, location.key, deep=True).values()}
    inner = (url.removeprefix(location.url).lstrip("/").partition("/") for url in urls)
    if not has_only_partitions([], {folder for folder, slash, _ in inner if slash}):
        return None
    files, keys = partitioned_files(location.url, urls, urls.__contains__)
    return [urls[url] for url in files], keys


def _matches(segments: list[str], pattern: list[str]) -> bool:
    """As in `glob`, no wildcard matches a hidden name."""
    if not (segments and pattern):
        return not (segments or pattern)
    is_allowed = not segments[0].startswith(".") or pattern[0].startswith(".")
    if pattern[0] == "**":
        return _matches(segments, pattern[1:] or ["*"]) or (is_allowed and _matches(segments[1:], pattern))
    return is_allowed and fnmatch.fnmatchcase(segments[0], pattern[0]) and _matches(segments[1:], pattern[1:])
