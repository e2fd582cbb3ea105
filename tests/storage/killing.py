"""Kills a writer at a chosen point of its commit."""

from support import python


def write_until_killed(path, ids, shards, changes):
    """Overwrites `path` in a process that dies after that many folder changes. Returns its exit status."""
    code = f"""
        import signal
        def hook(event, _, left=[{changes}]):
            if event in ("os.rename", "os.remove", "os.rmdir", "os.link"):
                left[0] -= 1
                if left[0] < 0:
                    os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(hook)
        rr.write(sys.argv[1], {{"id": {ids}}}, shards={shards}, overwrite=True)
    """
    return python(code, path, check=False).returncode
