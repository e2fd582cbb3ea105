"""How these folders were made, with rapidrec at commit 86741b5. Never run it with a later one."""

import os
import signal
import sys
from pathlib import Path

import rapidrec as rr

# The writer is killed before it removes the first old shard, or before it moves the second new one in.
for moment, event, survived in (("before", "os.remove", 0), ("during", "os.rename", 2)):
    path = Path(__file__).parent / moment / f"{'long-name-' * 5}.tfrecord"
    rr.write(path, {"id": [0, 1]}, shards=2)
    if os.fork() == 0:

        def hook(name, _, event=event, left=[survived]):  # noqa: B006
            if name == event:
                left[0] -= 1
                if left[0] < 0:
                    os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(hook)
        rr.write(path, {"id": [10, 11, 12]}, shards=3, overwrite=True)
    os.wait()
