"""`map_files`: applies a function to every batch in worker processes, and writes the results."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import Any

from .. import _native
from .._read.dataset import Dataset, plan_of
from .._read.reader import read_payloads
from .._read.save_index import scan_and_save
from .._schema.specs import as_schema
from .._storage.names import PathLike, Source
from .._storage.snapshots import FileRange
from .._storage.target import Target, target_of
from .._util.arguments import thread_count, whole_number
from .._util.errors import Error
from .._util.extras import require
from .._util.progress import progress_bar
from .._write import Batches, write
from .._write.api import check_shards
from .._write.codec import Codec
from .._write.destination import index_target
from .._write.output import check_is_file
from .manifest import ManifestStore
from .parts import Parts
from .splits import Splitter, plan_for_job
from .workers import Work, run

# Several tasks for each worker balance the load, and limit the work that a crash wastes.
_TASKS_PER_WORKER = 4


def map_files(
    function: Callable[[Any], Any],
    source: Source | Dataset,
    destination: PathLike,
    *,
    schema: Mapping[str, Any] | None = None,
    output_schema: Mapping[str, Any] | None = None,
    batch_size: int = 1024,
    shards: int | None = None,
    compression: str | None = "auto",
    compression_level: int | None = None,
    index: PathLike | None = None,
    workers: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = True,
    storage_options: Mapping[str, Any] | None = None,
) -> list[str]:
    """Applies `function` to each batch, writes the results in order, and returns the paths.

    Needs the `jobs` extra.

    Args:
        function: Takes a batch, and returns a dict of columns or a table, of any length. It runs in
            worker processes, and may be a lambda.
        source: A `Dataset`, or any source that `Dataset` accepts.
        destination: The output path, as for `write`. The shards appear when all are complete.
        schema: The features to decode. By default it is inferred from every record.
        output_schema: Specs for some or all output columns, as for `write`.
        batch_size: The maximum number of rows in a batch. No batch spans two files.
        shards: The number of output files. Setting it costs one more copy of the data. By default, each
            task writes its own files.
        compression: The compression of the output, as for `write`.
        compression_level: As for `write`.
        index: A path or URL at which to save the index of the output, for `Dataset(index=...)`.
        workers: The number of processes. By default, the number of cores that this process may use.
        resume: Whether to keep the finished work of an earlier run of this job.
        overwrite: Whether to replace existing output. Unless `resume` is set, the job starts again.
        progress: Whether to show a progress bar.
        storage_options: Settings for object stores, as for `Dataset`.
    """
    if not callable(function):
        raise TypeError(f"the first argument must be a function of a batch, not {type(function).__name__}")
    require("loky", "jobs")
    check_shards(shards)
    batch_size, cores = whole_number("batch_size", batch_size), thread_count(None)
    workers = cores if workers is None else whole_number("workers", workers)
    check_is_file(target := target_of(destination, storage_options))
    codec, store = Codec.of(target.path, compression, compression_level), ManifestStore(target)
    saved_index = index_target(index, target, overwrite, storage_options)

    def with_index(paths: list[str]) -> list[str]:
        if saved_index:
            scan_and_save(plan_of(Dataset(paths, storage_options=storage_options)).files, saved_index, cores)
        return paths

    def payloads_of(names: list[str]) -> Iterator[_native.Strings]:
        dataset = Dataset([target.sibling(name).path for name in names], storage_options=storage_options)
        return (batch.data for batch in read_payloads(plan_of(dataset)))

    plan = plan_for_job(
        source, schema, storage_options=None if isinstance(source, Dataset) else storage_options
    )
    splitter, columns = Splitter(plan), plan.projection(from_all_records=True)
    request = {
        "inputs": [
            [path, *identity]
            for path, identity in zip(plan.files.paths, splitter.identities.values(), strict=True)
        ],
        "schema": repr(columns.schema),
        "output_schema": repr(as_schema(output_schema or {})),
        "batch_size": batch_size,
        "shards": shards,
        "compression": codec.name if codec.level is None else f"{codec.name} at level {codec.level}",
    }
    if not resume:
        target.files_to_replace(overwrite)
    with store.locked():
        manifest = None if overwrite and not resume else _manifest_to_resume(store, request, target, resume)
        if manifest and "outputs" in manifest:
            return with_index([target.sibling(name).path for name in manifest["outputs"]])
        # If publishing was interrupted, any existing output belongs to this job.
        overwrite = overwrite or bool(manifest and manifest.get("is_publishing"))
        target.files_to_replace(overwrite)
        if manifest is None:
            store.clear_work()
            ranges = splitter.ranges(workers * _TASKS_PER_WORKER, batch_size, max_stream_pieces=workers)
            store.save(manifest := {"job": os.urandom(8).hex(), "request": request, "plan": ranges})

        parts = Parts(target, store.work, output_schema, codec if shards is None else Codec())
        splits = splitter.splits([[FileRange(*each) for each in task] for task in manifest["plan"]])
        done = store.done(manifest, lambda names: sum(map(len, payloads_of(names))))
        remaining = {task: split for task, split in enumerate(splits) if task not in done}
        work = Work(function, columns, batch_size, max(cores // workers, 1), parts)
        sizes = sum(split.size for split in splits), sum(splits[task].size for task in done)
        with (
            progress_bar(progress, *sizes, unit="B") as advance,
            closing(run(work, remaining, workers)) as finished,
        ):
            for task, done[task] in finished:
                store.mark_done(manifest, task, done[task])
                advance(splits[task].size)

        in_order = [done[task] for task in range(len(splits))]
        names = parts.names(in_order)
        target.files_to_replace(overwrite)
        store.save(manifest | {"is_publishing": True})
        if shards is None:
            paths = target.publish(names, overwrite)
        else:
            records = Batches(payloads_of(names), sum(part.rows for part in in_order))
            options: dict[str, Any] = {
                "compression": codec.name,
                "compression_level": codec.level,
                "storage_options": storage_options,
            }
            paths = write(target.path, records, shards=shards, overwrite=overwrite, **options)
        sizes_now = target.sizes("")
        store.save(manifest | {"outputs": {name: sizes_now[name] for name in map(os.path.basename, paths)}})
        store.clear_work()
        return with_index(paths)


def _manifest_to_resume(
    store: ManifestStore, request: dict[str, Any], target: Target, resume: bool
) -> dict[str, Any] | None:
    """The manifest of the earlier run if it should be resumed, or None to start again."""
    if (manifest := store.load()) is None:
        return None
    if "outputs" in manifest and not manifest["outputs"].items() <= target.sizes("").items():
        return None
    if not resume:
        raise FileExistsError(
            f"an unfinished job has work for {target.path}. "
            "Pass resume=True to continue it, or overwrite=True to start again."
        )
    if manifest["request"].keys() != request.keys():
        raise store.damage()
    for name, now in request.items():
        if (before := manifest["request"][name]) != now:
            if name == "inputs":
                changed_files = set(map(tuple, before)) ^ set(map(tuple, now))
                change = (
                    f"{min(changed_files)[0]} is new, gone or changed"
                    if changed_files
                    else "their order has changed"
                )
            else:
                change = f"it was {before}"
            raise Error(
                f"the job for {target.path} cannot be resumed with other {name}: {change}. "
                "To start again, pass overwrite=True without resume.",
                target.path,
            )
    return manifest
