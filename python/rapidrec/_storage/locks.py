"""File locks, and what a free lock proves.

On many network and FUSE file systems, a lock holds only among the processes of one mount. So a free lock
proves that its owner is dead only to a process on the same host and mount.
"""

import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

_LOCAL_FILE_SYSTEMS = {"btrfs", "ext2", "ext3", "ext4", "f2fs", "xfs", "zfs"}


class Mount(NamedTuple):
    """How this process reaches a folder."""

    boot_id: str
    device: int
    is_local: bool
    """Whether the file system is on a disk, which only one running kernel can have mounted."""

    @classmethod
    def of(cls, folder: str) -> "Mount":
        device = os.stat(folder).st_dev
        if sys.platform != "linux":
            return cls(platform.node(), device, False)
        boot_id, is_local = platform.node(), False
        with suppress(OSError), open("/proc/sys/kernel/random/boot_id", encoding="ascii") as file:
            boot_id = file.read().strip()
        number = f"{os.major(device)}:{os.minor(device)}"
        with suppress(OSError), open("/proc/self/mountinfo", errors="replace") as mounts:
            types = (line.partition(" - ")[2].split()[0] for line in mounts if line.split()[2] == number)
            is_local = next(types, None) in _LOCAL_FILE_SYSTEMS
        return cls(boot_id, device, is_local)

    def sees_locks_of(self, other: "Mount") -> bool:
        """On a local disk, another boot id means that the host has restarted, so that all locks are gone."""
        return self == other or (self.is_local and other.is_local)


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
def locked_folder(folder: str) -> Iterator[bool]:
    """Holds the folder's lock. It yields False if the file system has no locks."""
    with _opened_folder(folder) as descriptor:
        is_locked = descriptor is not None and bool(try_lock(descriptor, wait=True))
        try:
            yield is_locked
        finally:
            # Closing is not enough if another thread has forked meanwhile.
            if sys.platform != "win32" and descriptor is not None and is_locked:
                import fcntl

                fcntl.flock(descriptor, fcntl.LOCK_UN)


def sync_folder(folder: str) -> None:
    # Some file systems cannot sync a folder.
    with _opened_folder(folder) as descriptor, suppress(OSError):
        if descriptor is not None:
            os.fsync(descriptor)
