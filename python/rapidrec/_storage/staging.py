"""Writes files in a hidden folder beside their destination, so that they appear all together or not at all.

A single file is then renamed into place. `commits.py` describes how a set of files is.
"""

import errno
import json
import os
import re
import time
from contextlib import suppress

from .._util.errors import Error
from .append_journal import undo_appends
from .commits import (
    OWNER,
    Journal,
    complete,
    finish_commits,
    hidden_prefix,
    owner_of,
    remove_hidden,
    staging_name,
)
from .locks import Mount, locked_folder, sync_folder, try_lock
from .shards import COMMIT_SUFFIX, shard_name, shards_of

# A folder that was made through another mount counts as abandoned after this long without a change.
_MAX_IDLE_SECONDS = 24 * 3600
_UNSUPPORTED = (errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EPERM, errno.EXDEV, errno.EINVAL)


class Staging:
    """A hidden folder for the files `0`, `1`, ... that will become `path` or its shards."""

    def __init__(self, path: str, overwrite: bool) -> None:
        self._path, self._overwrite = os.path.realpath(path) if os.path.islink(path) else path, overwrite
        self._parent, self._name = os.path.split(self._path)
        if os.path.exists(self._path) and not os.path.isfile(self._path):
            raise OSError(errno.EINVAL, "Not a regular file, so it cannot be replaced by one", path)
        self._prefix = os.path.join(self._parent, hidden_prefix(self._name))
        self.folder = staging_name(self._prefix)
        self._owner: int | None = None
        os.makedirs(self._parent, exist_ok=True)
        finish_commits(self._parent, [self._name])
        mount = Mount.of(self._parent)
        with locked_folder(self._parent):
            files_to_replace(self._path, self._overwrite)
            self._remove_abandoned(mount)
            os.mkdir(self.folder)
            try:
                self._take_ownership(mount)
            except BaseException:
                self.discard()
                raise

    def _take_ownership(self, mount: Mount) -> None:
        with open(draft := os.path.join(self.folder, OWNER + ".tmp"), "w", encoding="utf-8") as file:
            json.dump(mount._asdict(), file)
        try:
            os.rename(draft, os.path.join(self.folder, OWNER))
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            raise Error(
                f"{self._parent} is on a file system that cannot rename files, such as Mountpoint for Amazon "
                "S3, so files cannot be committed there. Write to the bucket's s3:// or gs:// URL instead, "
                "or to a local disk.",
                self._path,
            ) from error
        self._lock()

    def _lock(self) -> None:
        self._owner = os.open(os.path.join(self.folder, OWNER), os.O_RDWR)
        try_lock(self._owner, wait=False)

    def _remove_abandoned(self, mount: Mount) -> None:
        """Removes the folders that killed writers of this name left behind."""
        # Version 1 cut long names short.
        prefixes = "|".join(map(re.escape, (hidden_prefix(self._name), f".{self._name[:40]}")))
        pattern = re.compile(rf"({prefixes})\.[0-9a-f]{{12}}\.rapidrec-tmp")
        for name in filter(pattern.fullmatch, os.listdir(self._parent)):
            with suppress(OSError):
                if _is_abandoned(folder := os.path.join(self._parent, name), mount):
                    remove_hidden(folder)

    def commit(self, shards: int | None) -> list[str]:
        """Publishes the shards, or a single file if `shards` is None, and returns the paths."""
        paths = (
            [self._path]
            if shards is None
            else [shard_name(self._path, shard, shards) for shard in range(shards)]
        )
        # `lstat` raises if the name is too long, so that error comes before the commit begins.
        with suppress(FileNotFoundError):
            os.lstat(paths[0])
        while True:
            finish_commits(self._parent, [self._name])
            with locked_folder(self._parent):
                undo_appends(self._parent, {*paths, *files_to_replace(self._path, self._overwrite)})
                if shards is None and files_to_replace(self._path, self._overwrite) in ([], paths):
                    self._publish_file()
                    break
                if self._try_to_publish_set(paths):
                    break
        self.discard()
        return paths

    def _publish_file(self) -> None:
        staged = os.path.join(self.folder, "0")
        try:
            # Unlike renaming, linking fails if a writer on another host has just made the file.
            (os.replace if self._overwrite else os.link)(staged, self._path)
        except OSError:
            files_to_replace(self._path, self._overwrite)
            os.replace(staged, self._path)
        sync_folder(self._parent)

    def _try_to_publish_set(self, paths: list[str]) -> bool:
        """Returns False if another writer of this name is committing."""
        folder = self._prefix + COMMIT_SUFFIX
        # Some file systems cannot move a folder that has an open file.
        self._release()
        if not _move_folder(self.folder, folder):
            self._lock()
            return False
        try:
            # Without this check, a missing file would pass for one that was moved in before a crash.
            if not set(os.listdir(folder)) >= set(map(str, range(len(paths)))):
                raise Error(
                    f"some of the files for {self._path} were deleted before it was complete.", self._path
                )
            replaced = files_to_replace(self._path, self._overwrite)
            journal = Journal(list(map(os.path.basename, replaced)), list(map(os.path.basename, paths)))
            sync_folder(self._parent)
            journal.save(folder)
        except BaseException:
            complete(folder, None)
            raise
        complete(folder, journal)
        return True

    def discard(self) -> None:
        self._release()
        remove_hidden(self.folder)

    def _release(self) -> None:
        if self._owner is not None:
            os.close(self._owner)
            self._owner = None


def _move_folder(source: str, target: str) -> bool:
    """Returns False if `target` exists. Where a folder cannot be renamed, its files are moved."""
    try:
        os.rename(source, target)
        return True
    except OSError as error:
        if error.errno in (errno.EEXIST, errno.ENOTEMPTY):
            return False
        # gcsfuse reports a folder with more files than its rename-dir-limit as EMFILE.
        if error.errno not in (*_UNSUPPORTED, errno.EMFILE):
            raise
    try:
        os.mkdir(target)
    except FileExistsError:
        return False
    for name in sorted(os.listdir(source), key=OWNER.__ne__):
        os.rename(os.path.join(source, name), os.path.join(target, name))
    return True


def _is_abandoned(folder: str, mount: Mount) -> bool:
    changed = [folder]
    if os.path.exists(owner_path := os.path.join(folder, OWNER)):
        owner = owner_of(folder)
        with open(owner_path, "r+b") as file:
            is_free = try_lock(file.fileno(), wait=False)
        if is_free is False or (is_free and owner and mount.sees_locks_of(owner)):
            return is_free
        changed += (os.path.join(folder, name) for name in os.listdir(folder))
    return time.time() - max(map(os.path.getmtime, changed)) > _MAX_IDLE_SECONDS


def files_to_replace(path: str, overwrite: bool) -> list[str]:
    """The existing file and shards of `path`. Without `overwrite`, it raises if there are any."""
    existing = [*filter(os.path.lexists, [path]), *sorted(shards_of(path))]
    if existing and not overwrite:
        raise FileExistsError(errno.EEXIST, "Already exists; pass overwrite=True to replace it", existing[0])
    return existing
