"""`count`, `verify` and `index`, which look only at frames."""

import itertools
import os
import re
from argparse import Namespace
from collections.abc import Sequence

import numpy as np

from .. import _native
from .._index.matching import open_index
from .._read.dataset import Dataset, plan_of
from .._read.reader import read_payloads
from .._read.skipped import Skipped, describe
from .._storage.data_files import missing_shards
from .._storage.discovery import find_files
from .._storage.names import is_url, local_path
from .._storage.target import atomic_file, target_of
from .._util.errors import Error
from .._util.progress import progress_bar
from .output import counted, say, say_json, say_table, short_path, shows_progress
from .sources import dataset_of, skipping_dataset

_LINES_PER_WRITE = 1 << 16
_MAX_MISSING_SHOWN = 100


def say_skipped(skipped: list[Skipped]) -> None:
    for each in skipped:
        reason = re.sub(r" Restore [^.]*on_corrupt[^.]*\.", "", each.reason)
        say(describe(each._replace(path=short_path(each.path), reason=reason)))


def count(options: Namespace) -> None:
    plan = plan_of(dataset := dataset_of(options))
    if plan.files.pipe:
        counts: Sequence[int] = [sum(batch.rows for batch in read_payloads(plan))]
    else:
        counts = plan.files.index(plan.files.snapshot(), None, "count").counts
    files = dict(zip(dataset.files, counts, strict=True))
    if options.json:
        say_json({"records": sum(counts), "files": files})
    elif len(counts) == 1:
        say(str(counts[0]))
    else:
        say_table(
            [
                *((str(records), short_path(path)) for path, records in files.items()),
                (str(sum(counts)), "total"),
            ]
        )


def verify(options: Namespace) -> bool:
    dataset, records = skipping_dataset(options), 0
    with progress_bar(shows_progress(), None) as advance:
        for batch in read_payloads(plan_of(dataset)):
            records += batch.rows
            advance(batch.rows)
    skipped, missing = dataset.skipped, _missing_files(options.sources, dataset.files)
    is_bad = bool(skipped or missing)
    if options.json:
        damage = [each._asdict() for each in skipped]
        facts = {"sound": not is_bad, "files": len(dataset.files), "records": records, "damage": damage}
        say_json(facts | ({"missing": missing} if missing else {}))
        return is_bad
    say_skipped(skipped)
    for path in missing:
        say(f"{short_path(path)}: this shard is missing.")
    # Scripts match this summary line, so its words must stay.
    summary = f"{counted(records, 'sound record')} in {counted(len(dataset.files), 'file')}"
    if skipped:
        is_repairable = records and not plan_of(dataset).files.skipped.foreign
        advice = " `rapidrec repair SOURCE DESTINATION` copies the sound records." if is_repairable else ""
        say(f"Damaged: {counted(len(skipped), 'range')} lost, {summary}.{advice}")
    else:
        say(f"Incomplete: shards are missing, {summary}." if missing else f"OK: {summary}.")
    return is_bad


def _missing_files(sources: list[str], files: list[str]) -> list[str]:
    """The shards that do not exist, of the sets that `files` belong to. One named file is checked alone."""
    named = {source if is_url(source) else os.path.abspath(local_path(source)) for source in sources}
    if len(files) == 1 and files[0] in named:
        return []
    missing = (path for path in missing_shards(files) if not _exists(path))
    return list(itertools.islice(missing, _MAX_MISSING_SHOWN))


def _exists(path: str) -> bool:
    if not is_url(path):
        return os.path.exists(path)
    try:
        return bool(find_files(path))
    except FileNotFoundError:
        return False


def index(options: Namespace) -> None:
    if "-" in (options.source, options.destination, options.to):
        raise ValueError("an index belongs to files, so '-' cannot stand for its source or its destination")
    if options.to is None:
        return _index_for_dali(options)
    if options.destination:
        raise ValueError("with --to, give one source: a folder, the name of a shard set, or a glob in quotes")
    target_of(options.to).files_to_replace(options.overwrite)
    Dataset(options.source).save_index(options.to, overwrite=options.overwrite)
    entries = open_index(options.to, None).entries
    records, files = counted(sum(entry.records for entry in entries), "record"), counted(len(entries), "file")
    return say(f"Indexed {records} of {files} in {short_path(options.to)}")


def _index_for_dali(options: Namespace) -> None:
    plan, folder = plan_of(Dataset(options.source)), options.destination
    plan.files.check_is_no_pipe("an index")
    files, paths = plan.files.snapshot(), plan.files.paths
    for path, compression in zip(paths, files.compressions(), strict=True):
        if compression != "none":
            raise Error(
                f"{path} is compressed with {compression}, so its records have no offsets. "
                "Decompress it first: rapidrec reshard SOURCE DESTINATION --compression none. "
                "For rapidrec's own index, pass --to PATH."
            )
    if folder and len(paths) == 1 and not (os.path.isdir(folder) or folder.endswith(("/", os.sep))):
        targets = [folder]
    else:
        targets = [
            (os.path.join(folder, os.path.basename(path)) if folder else path) + ".idx" for path in paths
        ]
    if len({os.path.realpath(name) for name in [*targets, *paths]}) < len(targets) + len(set(paths)):
        raise ValueError("an index would replace a data file or another index. Choose another destination.")
    for number, target in enumerate(targets):
        with atomic_file(target, options.overwrite) as draft, open(draft, "w", newline="") as file:
            offsets = _native.find_offsets(files, [number], plan.budget.thread_count, "frames")[0]["offsets"]
            assert offsets is not None
            for start in range(0, len(offsets) - 1, _LINES_PER_WRITE):
                chunk = offsets[start : start + _LINES_PER_WRITE + 1]
                pairs = np.stack([chunk[:-1], np.diff(chunk)], axis=1)
                file.write("%d %d\n" * len(pairs) % tuple(pairs.ravel().tolist()))
        say(f"Indexed {counted(len(offsets) - 1, 'record')} in {short_path(target)}")
