"""Saves the index of a dataset's files."""

from collections.abc import Iterable, Iterator

from .. import _native
from .._columns import Array
from .._index.format import IndexedFile
from .._index.saving import IndexTarget, sample_of, scan_files
from .._storage.names import PathLike
from .files import FileSet
from .plan import ViewRows


def target_for(files: FileSet, path: PathLike, overwrite: bool) -> IndexTarget:
    return IndexTarget(path, files.paths, overwrite, files.storage_options)


def scan_and_save(files: FileSet, target: IndexTarget, threads: int, view: ViewRows | None = None) -> None:
    snapshot = files.without_given_index().snapshot()
    if view:
        view.check_files(snapshot)
    indexed, views = scan_files(snapshot, threads), view.first_passes() if view else None
    # Records that were damaged after the given index was saved get no number in the new one.
    if files.given_index and files.latest_count(threads) != sum(file.table.records for file in indexed):
        views = None
    save(files, snapshot, indexed, target, threads, views)


def save(
    files: FileSet,
    snapshot: _native.Files,
    indexed: Iterable[IndexedFile],
    target: IndexTarget,
    threads: int,
    views: dict[str, list[Array]] | None = None,
) -> None:
    """`indexed` describes each file of `snapshot`."""

    def logging_skipped() -> Iterator[IndexedFile]:
        for path, file in zip(files.paths, indexed, strict=True):
            files.skipped.add({**each, "path": path} for each in file.skipped)
            files.skipped.check_limit()
            yield file

    target.save(files.paths, logging_skipped(), sample_of(snapshot, threads), views)
