"""Output that tasks write apart, in a hidden folder, and that is published as one set of shards."""

import hashlib
import os
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .._errors import SchemaError
from .._shards import split_name
from .._sources import PathLike
from .._specs import as_schema
from .._target import Target, target_of
from .._write.api import write_batches
from .._write.job import Job, compression_for

# Object stores copy at most 5 GB at once.
_LARGEST_FILE = 1 << 30


class Part(NamedTuple):
    """What one attempt at one task wrote."""

    files: list[str]
    rows: int
    kinds: dict[str, str]


class Parts:
    """Each attempt writes under a name of its own, so one that is repeated leaves no duplicate."""

    def __init__(
        self, target: Target, folder: str, schema: Mapping[str, Any] | None, compression: str | None
    ) -> None:
        self.target, self.folder, self.schema = target, folder, as_schema(schema or {})
        self.compression = compression_for(target.path, compression)

    def write(self, batches: Iterable[Any], threads: int = 1) -> Part:
        name = os.urandom(8).hex()
        # A folder for each, because committing lists and locks the folder.
        target = self.target.beside(f"{self.folder}/{name}/part")
        job = Job(
            target, self.schema, self.compression, False, threads, None, _LARGEST_FILE, self.target.path
        )
        try:
            with job.step():
                write_batches(job, batches, None, 1, lambda _: None)
            rows, kinds = job.native.rows, job.encoder.kinds()
            return Part([f"{name}/{os.path.basename(path)}" for path in job.commit()], rows, kinds)
        except BaseException:
            job.discard()
            raise

    def names(self, parts: Sequence[Part]) -> list[str]:
        """Of the files that have rows, or of one empty file; once the parts are known to agree."""
        kinds: dict[str, str] = {}
        for key, kind in (pair for part in parts for pair in part.kinds.items()):
            if kinds.setdefault(key, kind) != kind:
                raise SchemaError(
                    f"{self.target.path}, column {key!r}: one task wrote {kinds[key]} and another {kind}. "
                    "A key keeps one kind throughout: convert the values, or give a schema.",
                    self.target.path,
                    feature=key,
                )
        filled = [part for part in parts if part.rows] or [self.write([])]
        return [f"{self.folder}/{name}" for part in filled for name in part.files]


def hidden_folder(target: Target, purpose: str) -> str:
    """File systems limit a name to 255 bytes, so a long one gives way to its hash."""
    name = os.path.basename(target.path)
    short = name if len(os.fsencode(name)) <= 160 else hashlib.sha256(os.fsencode(name)).hexdigest()
    return f".{short}.rapidrec-{purpose}"


class EngineOutput:
    """A write by Ray or Spark. As is their custom, a name without a suffix is a folder."""

    def __init__(
        self,
        path: PathLike,
        schema: Mapping[str, Any] | None,
        compression: str | None,
        overwrite: bool,
        storage_options: Mapping[str, Any] | None,
    ) -> None:
        target = target_of(path, storage_options)
        if target.is_folder or not split_name(os.path.basename(target.path))[1]:
            suffix = {"gzip": ".gz", "zlib": ".zz"}.get(compression_for("", compression), "")
            target = target_of(posixpath.join(target.path, f"part.tfrecord{suffix}"), storage_options)
        target.replaced(overwrite)
        self.parts = Parts(target, hidden_folder(target, os.urandom(6).hex()), schema, compression)
        self._overwrite = overwrite

    def commit(self, parts: Sequence[Part]) -> list[str]:
        try:
            return self.parts.target.publish(self.parts.names(parts), self._overwrite)
        finally:
            self.discard()

    def discard(self) -> None:
        self.parts.target.clear(self.parts.folder)
