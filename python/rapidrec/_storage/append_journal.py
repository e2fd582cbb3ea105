"""Adds bytes to the end of a file, so that readers see all of them or none.

A writer holds the folder's lock, and saves a journal beside the file before it adds anything. While the file
is shorter than the journal's new length, readers stop at the old length, and the next writer cuts it back.
The last byte is added only when the others are on the disk, so the new length is the moment of commit.

The journal also has the bytes around the old end, which tell the file from one that replaced it.
`rust/core/src/source/append_journal.rs` reads it.
"""

import json
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from typing import IO, Any

from .. import _native
from .locks import Mount, sync_folder
from .snapshots import snapshot_of

_BOUNDARY_LEN = 16
_COPY_LEN = 1 << 20


def journal_of(path: str) -> str:
    return _native.append_journal_path(path)


def owner_of_append(path: str) -> Mount | None:
    """The mount through which an unfinished append to `path` was begun, if there is one."""
    try:
        with open(journal_of(path), encoding="utf-8") as file:
            return Mount(**json.loads(file.readlines()[2]))
    except (FileNotFoundError, ValueError, TypeError, IndexError):
        return None


def undo_append(path: str) -> None:
    """Removes what an unfinished append has added, and its journal. It can be repeated after a crash."""
    if not os.path.lexists(journal := journal_of(path)):
        return
    with suppress(FileNotFoundError):
        [(length, modified, _)] = snapshot_of([path]).identities
        if (now := os.stat(path)).st_size > length:
            with open(path, "r+b") as file:
                file.truncate(length)
                os.fsync(file.fileno())
            # Readers and indexes know the old version by its time. Only the file's owner may set that.
            with suppress(PermissionError):
                os.utime(path, ns=(now.st_atime_ns, modified))
    with suppress(FileNotFoundError):
        os.remove(journal)
    sync_folder(os.path.dirname(path))


def undo_appends(folder: str, paths: Collection[str]) -> None:
    """Call it before files of `folder` are replaced, so that no journal can be taken for a new file's."""
    journals = {
        os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".rapidrec-append")
    }
    for path in paths if journals else ():
        if journal_of(path) in journals:
            undo_append(path)


def try_to_append(path: str, addition: str, old_len: int) -> bool:
    """Adds the file `addition`, which is in a hidden folder and is not empty.

    It returns False if a writer on another host has begun an append, or has changed the length.
    """
    with open(path, "r+b") as file, open(addition, "rb") as source:
        added, modified = os.fstat(source.fileno()).st_size, os.fstat(file.fileno()).st_mtime_ns
        file.seek(start := max(old_len - _BOUNDARY_LEN, 0))
        boundary = file.read(old_len - start) + source.read(_BOUNDARY_LEN)
        owner = json.dumps(Mount.of(os.path.dirname(path))._asdict())
        text = (
            f"rapidrec append 1\n{old_len} {old_len + added} {max(modified, 0)} {boundary.hex()}\n{owner}\n"
        )
        if not _try_to_save(journal_of(path), text, addition + ".journal"):
            return False
    is_unchanged = False
    try:
        # Opening the file again makes a network file system fetch its length.
        with open(path, "r+b") as file, open(addition, "r+b") as source:
            if is_unchanged := file.seek(0, os.SEEK_END) == old_len:
                source.seek(added - 1)
                last_byte = source.read(1)
                source.truncate(added - 1)
                source.seek(0)
                shutil.copyfileobj(source, file, _COPY_LEN)
                _sync(file)
                file.write(last_byte)
                _sync(file)
    except BaseException:
        with suppress(OSError):
            # A caller who sees an error will try again, so even a whole addition must go.
            if is_unchanged and os.path.getsize(path) == old_len + added:
                os.truncate(path, old_len + added - 1)
            undo_append(path)
        raise
    with suppress(FileNotFoundError):
        os.remove(journal_of(path))
    return is_unchanged


def _sync(file: IO[Any]) -> None:
    file.flush()
    os.fsync(file.fileno())


def _try_to_save(journal: str, text: str, draft: str) -> bool:
    with suppress(FileNotFoundError):
        os.remove(draft)
    with open(draft, "w", encoding="utf-8") as file:
        file.write(text)
        _sync(file)
    try:
        # Unlike renaming, linking fails if the journal exists.
        os.link(draft, journal)
    except OSError:
        if os.path.lexists(journal):
            return False
        os.rename(draft, journal)
    sync_folder(os.path.dirname(journal))
    return True
