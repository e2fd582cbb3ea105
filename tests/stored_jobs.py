"""The unfinished job in `data/job-v1`. Never make it again: it stands for what users have stored."""

import json
import os
import shutil

from rapidrec._jobs.manifest import ManifestStore
from rapidrec._jobs.parts import Part
from rapidrec._storage.target import target_of
from support import DATA


def stored_job(folder, has_checksums=False):
    """Copies the job from `in` to `out`, and returns its hidden folder. Two of its four tasks are done."""
    shutil.copytree(DATA / "job-v1", folder, dirs_exist_ok=True)
    os.utime(folder / "in", ns=(10**18, 10**18))
    job = folder / ".out.rapidrec-job"
    (job / "job.json").write_text((job / "job.json").read_text().replace("FOLDER", str(folder)))
    if has_checksums:
        store = ManifestStore(target_of(folder / "out"))
        for task in range(2):
            marker = json.loads((job / f"work/done/{task}.json").read_text())
            store.mark_done(store.load(), task, Part(marker["files"], marker["rows"], marker["kinds"]))
    return job
