"""Commits finished files, so that they appear all together or not at all.

Files are written in a hidden folder beside their destination. A single file is then renamed into place.
A set of files cannot be renamed atomically, so the folder is first renamed to `.NAME.rapidrec-commit`. From
that moment the new set is committed. The old files are removed before the new ones are moved in, so the two
sets never mix. If the process dies meanwhile, the next reader or writer of the folder finishes the commit.
"""

import errno
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .._util.errors import Error
from .shards import COMMIT_SUFFIX, shard_name, shards_of

_JOURNAL = ".journal"
_JOURNAL_VERSION = 1
_OWNER = ".owner"


class Staging:
    """A hidden folder for the files `0`, `1`, ... that will become `path` or its shards."""

    def __init__(self, path: str, overwrite: bool) -> None:
        self._path, self._overwrite = os.path.realpath(path) if os.path.islink(path) else path, overwrite
        self._parent, name = os.path.split(self._path)
        if os.path.exists(self._path) and not os.path.isfile(self._path):
            raise OSError(errno.EINVAL, "Not a regular file, so it cannot be replaced by one", path)
        # File systems limit a name to 255 bytes.
        self._prefix = f".{name[:40]}"
        os.makedirs(self._parent, exist_ok=True)
        with _locked(self._parent):
            _finish_commits(self._parent)
            files_to_replace(self._path, self._overwrite)
            self._remove_abandoned()
            self.folder = os.path.join(self._parent, f"{self._prefix}.{os.urandom(6).hex()}.rapidrec-tmp")
            os.mkdir(self.folder)
            self._owner: int | None = os.open(
                os.path.join(self.folder, _OWNER), os.O_CREAT | os.O_RDWR, 0o666
            )
            try_lock(self._owner, wait=False)

    def _remove_abandoned(self) -> None:
        """Removes the folders that killed writers of this name left behind. Their owner lock is free."""
        pattern = re.compile(re.escape(self._prefix) + r"\.[0-9a-f]{12}\.rapidrec-tmp")
        for name in filter(pattern.fullmatch, os.listdir(self._parent)):
            with suppress(OSError), open(os.path.join(self._parent, name, _OWNER), "r+b") as owner:
                if try_lock(owner.fileno(), wait=False):
                    shutil.rmtree(os.path.join(self._parent, name))

    def commit(self, shards: int | None) -> list[str]:
        """Publishes the shards, or a single file if `shards` is None, and returns the paths."""
        paths = (
            [self._path]
            if shards is None
            else [shard_name(self._path, shard, shards) for shard in range(shards)]
        )
        with _locked(self._parent):
            _finish_commits(self._parent)
            replaced = files_to_replace(self._path, self._overwrite)
            if shards is None and replaced in ([], paths):
                os.replace(os.path.join(self.folder, "0"), self._path)
                _sync_folder(self._parent)
            else:
                old, new = ([os.path.basename(path) for path in group] for group in (replaced, paths))
                # `lstat` raises if the name is too long, so that error comes before the commit begins.
                with suppress(FileNotFoundError):
                    os.lstat(paths[0])
                with open(os.path.join(self.folder, _JOURNAL), "w", encoding="utf-8") as journal:
                    json.dump({"version": _JOURNAL_VERSION, "remove": old, "publish": new}, journal)
                    journal.flush()
                    os.fsync(journal.fileno())
                _sync_folder(self.folder)
                self._release()
                os.rename(self.folder, os.path.join(self._parent, self._prefix + COMMIT_SUFFIX))
                _sync_folder(self._parent)
                _finish_commits(self._parent)
        self.discard()
        return paths

    def discard(self) -> None:
        self._release()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _release(self) -> None:
        if self._owner is not None:
            os.close(self._owner)
            self._owner = None


def files_to_replace(path: str, overwrite: bool) -> list[str]:
    """The existing file and shards of `path`. Without `overwrite`, it raises if there are any."""
    existing = [*filter(os.path.lexists, [path]), *sorted(shards_of(path))]
    if existing and not overwrite:
        raise FileExistsError(errno.EEXIST, "Already exists; pass overwrite=True to replace it", existing[0])
    return existing


def finish_commits(folder: str) -> None:
    """Waits for a commit in `folder` that is in progress, and completes one that was interrupted."""
    try:
        with _locked(folder):
            _finish_commits(folder)
    except OSError as error:
        raise Error(
            f"{folder}: a write was interrupted while moving its files into place, and they cannot be "
            f"moved now ({error}). Open them once with permission to write here.",
            folder,
        ) from error


def _finish_commits(parent: str) -> None:
    for name in os.listdir(parent):
        if name.startswith(".") and name.endswith(COMMIT_SUFFIX):
            _finish_commit(parent, os.path.join(parent, name))


def _finish_commit(parent: str, folder: str) -> None:
    """Safe to repeat after a crash at any point."""
    if os.path.exists(journal_path := os.path.join(folder, _JOURNAL)):
        with open(journal_path, encoding="utf-8") as file:
            journal = json.load(file)
        names = [*journal.get("remove", ()), *journal.get("publish", ())]
        if journal.get("version") != _JOURNAL_VERSION or any(
            os.path.basename(name) != name for name in names
        ):
            raise Error(
                f"{folder} holds an unfinished write that this rapidrec cannot complete. Upgrade it.", folder
            )
        staged = [(os.path.join(folder, str(number)), name) for number, name in enumerate(journal["publish"])]
        # Until the first new file is moved in, the old names cannot refer to new files.
        for name in journal["remove"] if os.path.exists(staged[0][0]) else ():
            with suppress(FileNotFoundError):
                os.remove(os.path.join(parent, name))
        for source, name in staged:
            with suppress(FileNotFoundError):
                os.replace(source, os.path.join(parent, name))
        _sync_folder(parent)
    shutil.rmtree(folder)


def try_lock(descriptor: int, wait: bool) -> bool | None:
    """True on success, False if another process has the lock, and None if the file system has no locks."""
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError as error:
        return False if isinstance(error, BlockingIOError) else None
    return True


@contextmanager
def _opened_folder(folder: str) -> Iterator[int | None]:
    descriptor = None if sys.platform == "win32" else os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        if descriptor is not None:
            os.close(descriptor)


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    with _opened_folder(folder) as descriptor:
        is_locked = descriptor is not None and try_lock(descriptor, wait=True)
        try:
            yield
        finally:
            # Closing is not enough if another thread has forked meanwhile.
            if sys.platform != "win32" and descriptor is not None and is_locked:
                import fcntl

                fcntl.flock(descriptor, fcntl.LOCK_UN)


def _sync_folder(folder: str) -> None:
    # Some file systems cannot sync a folder.
    with _opened_folder(folder) as descriptor, suppress(OSError):
        if descriptor is not None:
            os.fsync(descriptor)
