"""A URL, and the client that reaches it."""

from __future__ import annotations

import base64
import functools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from .. import _native
from .settings import Settings, settings_for

_SCHEMES = {"s3a": "s3", "gcs": "gs", "azure": "az"}


@functools.cache
def _store(_process: int, settings: Settings) -> _native.Store:
    return _native.Store(*settings)


@dataclass(frozen=True)
class Location:
    """An object, or a folder of them. Only `url` may be shown."""

    root: str
    key: str = field(repr=False)
    """The name in a bucket, or the whole URL on a server."""
    options: Mapping[str, Any] = field(repr=False)

    @classmethod
    def of(cls, url: str, storage_options: Mapping[str, Any] | None) -> Location:
        scheme, _, rest = url.partition("://")
        scheme, options = _SCHEMES.get(scheme.lower(), scheme.lower()), dict(storage_options or {})
        if scheme in ("s3", "gs", "az"):
            bucket, _, key = rest.partition("/")
            if not re.fullmatch(r"[\w.-]+(@[\w.-]+)?", bucket):
                raise ValueError(f"expected {scheme}://BUCKET/NAME, with any credentials in storage_options")
            return cls(f"{scheme}://{bucket}", re.sub("/+", "/", key).lstrip("/"), options)
        if scheme not in ("http", "https"):
            raise ValueError(
                f"{scheme}:// is not supported: use s3, gs, az, http or https, or mount the files"
            )
        parts = urlsplit(url)
        login, _, host = parts.netloc.rpartition("@")
        if login:
            basic = "Basic " + base64.b64encode(unquote(login).encode()).decode()
            options["headers"] = {**options.get("headers", {}), "Authorization": basic}
        return cls(f"{scheme}://{host}", parts._replace(netloc=host, fragment="").geturl(), options)

    @property
    def is_bucket(self) -> bool:
        return not self.root.startswith("http")

    @property
    def url(self) -> str:
        return f"{self.root}/{self.key}" if self.is_bucket else self.key.partition("?")[0]

    @property
    def store(self) -> _native.Store:
        return _store(os.getpid(), settings_for(self.root, self.options))

    def at(self, key: str) -> Location:
        return replace(self, key=key)


class Object(NamedTuple):
    """One version of a remote file."""

    location: Location
    size: int
    version: str
    has_ranges: bool


def native_objects(objects: list[Object | None]) -> list[tuple[_native.Store, _native._Found] | None]:
    """Working out settings reads files, so it is done once for the objects that share them."""
    stores: dict[tuple[str, int], _native.Store] = {}

    def native(location: Location, size: int, version: str, has_ranges: bool) -> tuple[Any, Any]:
        shared = location.root, id(location.options)
        store = stores.get(shared) or stores.setdefault(shared, location.store)
        return store, (location.key, size, version, has_ranges)

    return [each and native(*each) for each in objects]
