"""Mounts a folder through FUSE: `passthrough.py FOLDER MOUNT_POINT KIND`. Locks hold only within the mount.

The kind "network" supports everything. "gcsfuse" has no links and cannot rename a folder, and "mountpoint"
cannot rename anything. In all of them, a file gets a new inode when the kernel forgets it.
"""

import errno
import os
import sys

from fuse import FUSE, FuseOSError, Operations

STAT_FIELDS = ("st_mode", "st_nlink", "st_uid", "st_gid", "st_size")


class Passthrough(Operations):
    use_ns = True
    mkdir, rmdir, unlink, chmod = map(staticmethod, (os.mkdir, os.rmdir, os.unlink, os.chmod))

    def __init__(self, root, kind):
        self.root, self.kind = root, kind

    def __call__(self, operation, path, *arguments):
        return super().__call__(operation, self.root + (path or ""), *arguments)

    def getattr(self, path, handle=None):
        stat = os.lstat(path)
        times = {f"st_{name}time": getattr(stat, f"st_{name}time_ns") for name in "amc"}
        return {name: getattr(stat, name) for name in STAT_FIELDS} | times

    def readdir(self, path, handle):
        return [".", "..", *os.listdir(path)]

    def rename(self, old, new):
        if self.kind == "mountpoint":
            raise FuseOSError(errno.ENOSYS)
        if self.kind == "gcsfuse" and os.path.isdir(old):
            raise FuseOSError(errno.EMFILE)
        os.rename(old, self.root + new)

    def link(self, new, old):
        if self.kind != "network":
            raise FuseOSError(errno.ENOSYS)
        os.link(self.root + old, new)

    def utimens(self, path, times=None):
        os.utime(path, ns=times)

    def open(self, path, flags):
        return os.open(path, flags)

    def create(self, path, mode, info=None):
        return os.open(path, os.O_RDWR | os.O_CREAT, mode)

    def read(self, path, size, offset, handle):
        return os.pread(handle, size, offset)

    def write(self, path, data, offset, handle):
        return os.pwrite(handle, data, offset)

    def truncate(self, path, length, handle=None):
        os.truncate(path, length)

    def release(self, path, handle):
        os.close(handle)


if __name__ == "__main__":
    folder, mount_point, kind = sys.argv[1:]
    FUSE(
        Passthrough(folder, kind),
        mount_point,
        foreground=True,
        nothreads=True,
        attr_timeout=0,
        entry_timeout=0,
    )
