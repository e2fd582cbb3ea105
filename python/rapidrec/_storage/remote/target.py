"""Writing to an object store."""

import errno
import os
import posixpath
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from ... import _native
from ..shards import shard_name, shards_among
from .listing import listing
from .location import Location


class RemoteTarget:
    """An object or a shard set in a bucket. It has the interface of `_storage.target.LocalTarget`."""

    def __init__(self, url: str, storage_options: Mapping[str, Any] | None) -> None:
        self._location = Location.of(url, storage_options)
        self.path, self._storage_options = self._location.url, storage_options
        if not self._location.is_bucket:
            raise ValueError(f"{self.path} cannot be written: write to s3, gs, az or a local path")
        self._key = self._location.key
        self.is_folder = not posixpath.basename(self._key)
        # After the old shards are removed, the staged files may be the only copy of the data.
        self.has_removed_files = False

    def _key_of(self, name: str) -> str:
        return posixpath.join(posixpath.dirname(self._key), name)

    def sibling(self, name: str) -> "RemoteTarget":
        return RemoteTarget(self._location.at(self._key_of(name)).url, self._storage_options)

    def files_to_replace(self, overwrite: bool) -> list[str]:
        if listing(self._location, self._key):
            raise IsADirectoryError(f"{self.path} is a folder. Name a file in it, such as data.tfrecord.")
        listed = listing(self._location, posixpath.dirname(self._key))
        existing = [*({self._key} & listed.keys()), *sorted(shards_among(self._key, listed))]
        if existing and not overwrite:
            url = self._location.at(existing[0]).url
            raise FileExistsError(errno.EEXIST, "Already exists; pass overwrite=True to replace it", url)
        return existing

    def staging(self, overwrite: bool) -> "RemoteStaging":
        self.files_to_replace(overwrite)
        return RemoteStaging(self, overwrite)

    def sizes(self, folder: str) -> dict[str, int]:
        listed = listing(self._location, self._key_of(folder))
        return {posixpath.basename(key): found.size for key, found in listed.items()}

    def load(self, names: list[str]) -> list[bytes]:
        return self._location.store.read(list(map(self._key_of, names)))

    def save(self, name: str, content: bytes) -> None:
        self._location.store.write(self._key_of(name), content)

    def remove(self, names: list[str]) -> None:
        self.has_removed_files |= bool(names)
        self._location.store.delete(list(map(self._key_of, names)))

    def clear(self, folder: str) -> None:
        self._location.store.delete(list(listing(self._location, self._key_of(folder), deep=True)))

    def publish(self, names: list[str], overwrite: bool) -> list[str]:
        keys, store = self._keys(len(names)), self._location.store
        pairs = list(zip(map(self._key_of, names), keys, strict=True))
        return self._replace(keys, overwrite, lambda: store.copy(pairs))

    def upload(self, folder: str, shards: int | None, overwrite: bool) -> list[str]:
        keys, uploads = self._keys(shards), _native.Uploads(self._location.store)
        try:
            uploads.send([(os.path.join(folder, str(number)), key) for number, key in enumerate(keys)])
            return self._replace(keys, overwrite, uploads.complete)
        except BaseException:
            uploads.abort()
            raise

    def _keys(self, shards: int | None) -> list[str]:
        return [self._key] if shards is None else [shard_name(self._key, n, shards) for n in range(shards)]

    def _replace(self, keys: list[str], overwrite: bool, publish: Callable[[], None]) -> list[str]:
        """Calls `publish`, and then removes the old objects.

        If old and new shards share names, the old ones are removed first, so that the two sets never mix.
        """
        store, old = self._location.store, set(self.files_to_replace(overwrite))
        if len(keys) > 1 and not old.isdisjoint(keys):
            self.remove([posixpath.basename(key) for key in old])
            old = set()
        try:
            publish()
        except BaseException:
            with suppress(OSError):
                store.delete([key for key in keys if key not in old])
            raise
        store.delete(sorted(old.difference(keys)))
        return [self._location.at(key).url for key in keys]


class RemoteStaging:
    """The remote form of `Staging`.

    A shard's name includes the number of shards, so the files stay on the local disk until that is known.
    """

    def __init__(self, target: RemoteTarget, overwrite: bool) -> None:
        self._target, self._overwrite, self._is_kept = target, overwrite, False
        self.folder = tempfile.mkdtemp(prefix="rapidrec-")

    def commit(self, shards: int | None) -> list[str]:
        try:
            paths = self._target.upload(self.folder, shards, self._overwrite)
        except BaseException as error:
            self._is_kept = self._target.has_removed_files
            if self._is_kept:
                error.add_note(
                    f"The old shards are gone. The new ones are kept, by number, in {self.folder}."
                )
            raise
        finally:
            self.discard()
        return paths

    def discard(self) -> None:
        if not self._is_kept:
            shutil.rmtree(self.folder, ignore_errors=True)
