"""Saves the index of a dataset's files."""

from collections.abc import Iterable, Iterator

from .. import _native
from .._index.format import IndexedFile
from .._index.saving import IndexTarget, sample_of, scan_files
from .._storage.names import PathLike
from .files import FileSet


def target_for(files: FileSet, path: PathLike, overwrite: bool) -> IndexTarget:
    return IndexTarget(path, files.paths, overwrite, files.storage_options)


def scan_and_save(files: FileSet, target: IndexTarget, threads: int) -> None:
    snapshot = files.without_given_index().snapshot()
    save(files, snapshot, scan_files(snapshot, threads), target, threads)


def save(
    files: FileSet, snapshot: _native.Files, indexed: Iterable[IndexedFile], target: IndexTarget, threads: int
) -> None:
    """`indexed` describes each file of `snapshot`."""

    def logging_skipped() -> Iterator[IndexedFile]:
        for path, file in zip(files.paths, indexed, strict=True):
            files.skipped.add({**each, "path": path} for each in file.skipped)
            files.skipped.check_limit()
            yield file

    target.save(files.paths, logging_skipped(), sample_of(snapshot, threads))
