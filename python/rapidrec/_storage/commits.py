"""Moves a set of files into place, and completes such a commit after its writer has died.

A set cannot be renamed atomically. So its writer first turns its staging folder into `.NAME.rapidrec-commit`,
which only one writer of that name can have, on any host. The new set is committed from the moment when that
folder has a journal. The old files are removed before the new ones are moved in, so the two sets never mix.

The writer holds the parent folder's lock throughout. Another process that gets the lock and finds the commit
completes it only if the lock proves that the writer is dead. Otherwise it waits.
"""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from .._util.errors import Error
from .locks import Mount, locked_folder, sync_folder
from .shards import COMMIT_SUFFIX, is_shard_set, shards_among

OWNER = ".owner"
MAX_WAIT_SECONDS = 20.0
# Where a folder cannot be renamed, a commit has no owner file for a moment at its start and at its end.
_MAX_OWNERLESS_SECONDS = 2.0
_JOURNAL = ".journal"
_JOURNAL_VERSION = 2
_FILES_BETWEEN_TOUCHES = 64
_MAX_PLAIN_NAME = 40
_REMOVAL_PAUSES = (0.01, 0.03, 0.1, 0.3, 0)


class Journal(NamedTuple):
    remove: list[str]
    """The names of the old files."""
    publish: list[str]
    """The new names of the files `0`, `1`, ..."""
    version: int = _JOURNAL_VERSION

    def save(self, folder: str) -> None:
        with open(draft := os.path.join(folder, _JOURNAL + ".tmp"), "w", encoding="utf-8") as file:
            json.dump(self._asdict(), file)
            file.flush()
            os.fsync(file.fileno())
        os.rename(draft, os.path.join(folder, _JOURNAL))
        sync_folder(folder)

    @classmethod
    def load(cls, folder: str) -> "Journal | None":
        try:
            with open(os.path.join(folder, _JOURNAL), encoding="utf-8") as file:
                fields = json.load(file)
        except FileNotFoundError:
            return None
        except (ValueError, RecursionError):
            fields = None
        match fields:
            case {"version": int(version)} if version > _JOURNAL_VERSION:
                raise Error(
                    f"{folder} holds an unfinished write that this rapidrec cannot complete. Upgrade it.",
                    folder,
                )
            case {"version": 1 | 2 as version, "remove": [*old], "publish": [*new]} if all(
                map(_is_file_name, old + new)
            ):
                if len(new) == 1 or is_shard_set(new):
                    return cls(old, new, version)
        raise _damage(folder)


def _damage(folder: str) -> Error:
    path = os.path.join(folder, _JOURNAL)
    return Error(
        f"{path} is damaged, so an interrupted write cannot be completed. The new files are in that "
        "folder, named by their shard numbers. Move them into place, or delete the folder.",
        path,
    )


def _is_file_name(name: object) -> bool:
    if not (isinstance(name, str) and os.path.basename(name) == name and name.strip(".")):
        return False
    try:
        return b"\0" not in os.fsencode(name)
    except UnicodeEncodeError:
        return False


def hidden_prefix(name: str) -> str:
    """Starts the names of the hidden folders of one destination. File systems limit a name to 255 bytes."""
    if len(name) < _MAX_PLAIN_NAME:
        return f".{name}"
    return f".{name[:_MAX_PLAIN_NAME]}-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}"


def owner_of(folder: str) -> Mount | None:
    """The mount through which a hidden folder was made, or None if that is not recorded."""
    try:
        with open(os.path.join(folder, OWNER), encoding="utf-8") as file:
            return Mount(**json.load(file))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def finish_commits(parent: str, names: Collection[str] | None = None) -> bool:
    """Waits for the commits in `parent`, completes those whose writers are dead, and says if there were any.

    With `names`, it does so only for the commits that affect those files or their shards.
    """
    entries = (
        entry for entry in os.listdir(parent) if entry.startswith(".") and entry.endswith(COMMIT_SUFFIX)
    )
    folders = [os.path.join(parent, entry) for entry in entries]
    awaited = [folder for folder in folders if names is None or _affects(folder, names)]
    for folder in awaited:
        _await(folder)
    return bool(awaited)


def _affects(folder: str, names: Collection[str]) -> bool:
    if any(os.path.basename(folder) == hidden_prefix(name) + COMMIT_SUFFIX for name in names):
        return True
    try:
        journal = Journal.load(folder)
    except (Error, OSError):
        return False
    listed = [*journal.remove, *journal.publish] if journal else []
    return any(name in listed or shards_among(name, listed) for name in names)


def _await(folder: str) -> None:
    progress, progressed_at, pause = None, time.monotonic(), 0.001
    while not _finish_if_abandoned(folder, idle_seconds := time.monotonic() - progressed_at):
        with suppress(FileNotFoundError):
            if progress != (progress := (os.stat(folder).st_mtime_ns, len(os.listdir(folder)))):
                progressed_at = time.monotonic()
            elif idle_seconds > MAX_WAIT_SECONDS:
                raise Error(
                    f"{folder} holds a write from another host or mount, which has made no progress for "
                    f"{MAX_WAIT_SECONDS:.0f} seconds. If its writer is dead, open the data on that host, or "
                    f"delete {os.path.join(folder, OWNER)} and try again. Either completes the write.",
                    folder,
                )
        time.sleep(pause := min(2 * pause, 0.1))


def _finish_if_abandoned(folder: str, idle_seconds: float) -> bool:
    """Returns False if the commit may have a live writer."""
    parent = os.path.dirname(folder)
    try:
        with locked_folder(parent) as is_locked:
            journal, owner = Journal.load(folder), owner_of(folder)
            if not os.path.exists(folder):
                return True
            if journal and journal.version == 1:
                is_dead = True
            elif owner:
                is_dead = is_locked and Mount.of(parent).sees_locks_of(owner)
            else:
                is_dead = idle_seconds > _MAX_OWNERLESS_SECONDS
            if is_dead:
                # Completing the commit would delete a file that its journal does not list.
                if journal and len(journal.publish) == 1 and os.path.exists(os.path.join(folder, "1")):
                    raise _damage(folder)
                complete(folder, journal)
            return is_dead
    except OSError as error:
        raise Error(
            f"{parent}: a write was interrupted while moving its files into place, and they cannot be "
            f"moved now ({error}). Open them once with permission to write here.",
            parent,
        ) from error


def complete(folder: str, journal: Journal | None) -> None:
    """Carries out `journal`, if there is one, and removes the folder. It can be repeated after a crash."""
    parent = os.path.dirname(folder)
    if journal:
        staged = [os.path.join(folder, str(number)) for number in range(len(journal.publish))]
        # Until the first new file is moved in, the old names cannot refer to new files.
        if os.path.exists(staged[0]):
            _for_each(folder, lambda name: os.remove(os.path.join(parent, name)), journal.remove)
        targets = dict(zip(staged, journal.publish, strict=True))
        _for_each(folder, lambda source: os.replace(source, os.path.join(parent, targets[source])), staged)
        sync_folder(parent)
    _retire(folder)


def _for_each(folder: str, change: Callable[[str], None], names: list[str]) -> None:
    for count, name in enumerate(names, 1):
        with suppress(FileNotFoundError):
            change(name)
        if count % _FILES_BETWEEN_TOUCHES == 0:
            # This shows those who wait that a long commit is making progress.
            with suppress(OSError):
                os.utime(folder)


def _retire(folder: str) -> None:
    """Frees the folder's name in one step if possible, because the next writer may take it at once."""
    retired = staging_name(folder.removesuffix(COMMIT_SUFFIX))
    try:
        os.rename(folder, retired)
    except FileNotFoundError:
        return
    except OSError:
        with suppress(FileNotFoundError):
            os.remove(os.path.join(folder, _JOURNAL))
        retired = folder
    remove_hidden(retired)


def staging_name(prefix: str) -> str:
    return f"{prefix}.{os.urandom(6).hex()}.rapidrec-tmp"


def remove_hidden(folder: str) -> None:
    """Removes the owner file last, so that a later writer can finish the removal if this one is killed."""
    with suppress(OSError):
        for name in sorted(os.listdir(folder), key=OWNER.__eq__):
            os.remove(os.path.join(folder, name))
        os.rmdir(folder)
        return
    # The next writer may already have taken the name of a commit.
    if folder.endswith(COMMIT_SUFFIX):
        return
    # NFS and FUSE keep a deleted file under another name while it is open, as by a reader of the journal.
    for pause in _REMOVAL_PAUSES:
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            return
        time.sleep(pause)
