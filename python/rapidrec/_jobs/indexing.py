"""Builds one index from the results of many tasks, each of which indexes some whole files."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from .._index.format import IndexedFile, IndexFile, write_index
from .._index.saving import IndexTarget, scan_files
from .._read.files import FileSet
from .._read.save_index import save
from .._util.arguments import thread_count


def index_part(files: FileSet) -> bytes:
    """The index of one task's files."""
    with tempfile.TemporaryDirectory(prefix="rapidrec-") as folder:
        write_index(path := os.path.join(folder, "part"), scan_files(files.snapshot(), 1))
        return Path(path).read_bytes()


def save_index_in_parts(
    files: FileSet, target: IndexTarget, task_bytes: int, run: Callable[[Iterable[FileSet]], Iterable[bytes]]
) -> None:
    """`run` gives `index_part` of each set of files, in order."""
    files = files.without_given_index()
    snapshot = files.snapshot()
    groups: list[list[int]] = []
    free_bytes = 0
    for file, size in zip(files.ids, snapshot.sizes, strict=True):
        if not groups or free_bytes <= 0:
            groups.append([])
            free_bytes = task_bytes
        groups[-1].append(file)
        free_bytes -= size

    def indexed(folder: str) -> Iterator[IndexedFile]:
        for content in run(map(files.subset, groups)):
            (path := Path(folder, "part")).write_bytes(content)
            part = IndexFile.open(str(path))
            for entry, table in zip(part.entries, part.load_tables(part.snapshot()), strict=True):
                yield IndexedFile("", entry.size, table, entry.skipped)

    with tempfile.TemporaryDirectory(prefix="rapidrec-") as folder:
        save(files, snapshot, indexed(folder), target, thread_count(None))
