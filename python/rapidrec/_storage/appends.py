"""Appending to a file. The new records are staged as usual, and are added when they are complete."""

import os
import time
from typing import NoReturn

from .. import _native
from .._util.errors import CorruptRecordError, Error
from .append_journal import journal_of, owner_of_append, try_to_append, undo_append
from .commits import MAX_WAIT_SECONDS
from .locks import Mount, locked_folder
from .shards import shards_of
from .snapshots import snapshot_of
from .staging import Staging
from .target import LocalTarget

_HEADER_LEN, _CHECKSUM_LEN = 12, 4


def refuse_append(path: str, reason: str) -> NoReturn:
    raise ValueError(
        f"{path}: append=True adds to one local, uncompressed TFRecord file, but {reason}. "
        "Write another file into the folder instead, and read the folder."
    )


class AppendTarget(LocalTarget):
    def staging(self, overwrite: bool) -> "AppendStaging":
        return AppendStaging(self.path)


class AppendStaging(Staging):
    def __init__(self, path: str) -> None:
        super().__init__(path, overwrite=True)
        self._checked: _native._Identity | None = None
        try:
            if os.path.exists(self._path):
                self._checked_length()
            elif shards_of(self._path):
                refuse_append(path, "this is the name of a set of shards")
        except BaseException:
            self.discard()
            raise

    def _checked_length(self) -> int:
        """The file's length. It raises unless the file ends with a whole record."""
        snapshot = snapshot_of([self._path])
        [identity] = snapshot.identities
        if identity != self._checked:
            if (compression := snapshot.compressions()[0]) != "none":
                refuse_append(self._path, f"its format is {compression}")
            try:
                _check_end(snapshot, self._path)
            except CorruptRecordError as error:
                error.args = (f"{error} Nothing was appended, because readers would stop at the damage.",)
                raise
            self._checked = identity
        return identity[0]

    def commit(self, shards: int | None) -> list[str]:
        waited_for, deadline = None, 0.0
        while not self._try_to_commit():
            if waited_for != (waited_for := os.stat(self._path).st_mtime_ns):
                deadline = time.monotonic() + MAX_WAIT_SECONDS
            elif time.monotonic() > deadline:
                raise Error(
                    f"{self._path} has an append from another host or mount, which has made no progress for "
                    f"{MAX_WAIT_SECONDS:.0f} seconds. If its writer is dead, append on that host, or delete "
                    f"the last line of {journal_of(self._path)} and try again. Either undoes that append.",
                    self._path,
                )
            time.sleep(0.01)
        self.discard()
        return [self._path]

    def _try_to_commit(self) -> bool:
        """Returns False if another append may have a live writer."""
        staged = os.path.join(self.folder, "0")
        with locked_folder(self._parent) as is_locked:
            if not os.path.exists(self._path):
                undo_append(self._path)
                self._overwrite = False
                try:
                    self._publish_file()
                    return True
                except FileExistsError:
                    if not os.path.exists(self._path):
                        raise
            owner = owner_of_append(self._path)
            if owner and not (is_locked and Mount.of(self._parent).sees_locks_of(owner)):
                return False
            # Without this test, a journal that another host has saved just now could be undone.
            if owner or (os.path.lexists(journal_of(self._path)) and not owner_of_append(self._path)):
                undo_append(self._path)
            length = self._checked_length()
            return not os.path.getsize(staged) or try_to_append(self._path, staged, length)


def _check_end(snapshot: _native.Files, path: str) -> None:
    """Follows the lengths of all the records, and verifies the last one."""
    offsets = _native.find_offsets(snapshot, [0], 1, "frames")[0]["offsets"]
    if offsets is not None and len(offsets) > 1:
        frame = snapshot.read(start := int(offsets[-2]), int(offsets[-1]))
        if _native.frame(frame[_HEADER_LEN:-_CHECKSUM_LEN]) != frame:
            record = len(offsets) - 2
            raise CorruptRecordError(
                f"{path}, record {record}, offset {start}: the last record's checksum does not match. "
                "`rapidrec repair` copies the valid records.",
                path,
                record,
                start,
            )
