"""Each task writes its part in a hidden folder. All parts are then published as one set of shards."""

import errno
import hashlib
import os
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .._schema.specs import as_schema
from .._storage.data_files import is_data
from .._storage.names import PathLike
from .._storage.shards import is_shard_set, split_name
from .._storage.target import Target, target_of
from .._util.errors import SchemaError
from .._util.older_python import add_note
from .._write.api import write_batches
from .._write.codec import Codec
from .._write.output import Output

# Object stores copy at most 5 GB at once.
_MAX_FILE_BYTES = 1 << 30
_COMMITTING = "committing"


class Part(NamedTuple):
    """The files that one attempt at one task wrote."""

    files: list[str]
    rows: int
    kinds: dict[str, str]

    def has_files_in_order(self) -> bool:
        """Local files are named as shards. Objects in a bucket are named `0`, `1` and so on."""
        names = list(map(posixpath.basename, self.files))
        return is_shard_set(names) or (bool(names) and names == list(map(str, range(len(names)))))


class Parts:
    """Writes parts. Each attempt uses a unique name, so a retried task does not duplicate rows."""

    def __init__(self, target: Target, folder: str, schema: Mapping[str, Any] | None, codec: Codec) -> None:
        self.target, self.folder, self.schema = target, folder, as_schema(schema or {})
        self.codec = codec

    def write(self, batches: Iterable[Any], threads: int = 1) -> Part:
        name = os.urandom(8).hex()
        # Each part has its own folder, because committing lists and locks the folder.
        target = self.target.sibling(f"{self.folder}/{name}/part")
        output = Output(
            target,
            self.schema,
            self.codec,
            False,
            threads,
            None,
            _MAX_FILE_BYTES,
            self.target.path,
            is_part=True,
        )
        try:
            with output.guarded():
                write_batches(output, batches, None, 1, lambda _: None)
            rows, kinds = output.native.rows, output.encoder.kinds()
            return Part(
                [name + path.rpartition(name)[2].replace(os.sep, "/") for path in output.commit()],
                rows,
                kinds,
            )
        except BaseException:
            output.discard()
            raise

    def names(self, parts: Sequence[Part]) -> list[str]:
        """Checks that the parts agree on each key's kind, and returns the names of the files to publish.

        Empty parts are left out. If all are empty, it writes one empty file.
        """
        kinds: dict[str, str] = {}
        for key, kind in (pair for part in parts for pair in part.kinds.items()):
            if kinds.setdefault(key, kind) != kind:
                raise SchemaError(
                    f"{self.target.path}, column {key!r}: one task wrote {kinds[key]} and another {kind}. "
                    "A key keeps one kind throughout: convert the values, or give a schema.",
                    self.target.path,
                    feature=key,
                )
        non_empty = [part for part in parts if part.rows] or [self.write([])]
        return [f"{self.folder}/{name}" for part in non_empty for name in part.files]


def hidden_folder(target: Target, purpose: str) -> str:
    """File systems limit a name to 255 bytes, so a long name is replaced by its hash."""
    name = os.path.basename(target.path)
    short = name if len(os.fsencode(name)) <= 160 else hashlib.sha256(os.fsencode(name)).hexdigest()
    return f".{short}.rapidrec-{purpose}"


class EngineOutput:
    """A write by Ray or Spark. As usual in those engines, a name without a suffix is a folder."""

    def __init__(
        self,
        path: PathLike,
        schema: Mapping[str, Any] | None,
        compression: str | None,
        overwrite: bool,
        storage_options: Mapping[str, Any] | None,
        compression_level: int | None = None,
    ) -> None:
        target = target_of(path, storage_options)
        self._owns_folder = target.is_folder or not split_name(os.path.basename(target.path))[1]
        if self._owns_folder:
            suffix = Codec.of("", compression, None).suffix
            target = target_of(posixpath.join(target.path, f"part.tfrecord{suffix}"), storage_options)
        target.files_to_replace(overwrite)
        codec = Codec.of(target.path, compression, compression_level)
        self.parts = Parts(target, hidden_folder(target, os.urandom(6).hex()), schema, codec)
        self._overwrite = overwrite
        self._other_files()

    def _other_files(self) -> list[str]:
        """Earlier output with other names. A reader of the folder would read it together with ours."""
        target = self.parts.target
        if not self._owns_folder:
            return []
        ours = set(map(os.path.basename, target.files_to_replace(self._overwrite)))
        others = sorted(filter(is_data, target.sizes("").keys() - ours))
        for name in others:
            if not (self._overwrite and name.startswith("part-")):
                advice = "Already in the folder; overwriting replaces only files named part-*"
                raise FileExistsError(errno.EEXIST, advice, target.sibling(name).path)
        return others

    def commit(self, parts: Sequence[Part]) -> list[str]:
        target, names = self.parts.target, self.parts.names(parts)
        others = self._other_files()
        target.save(f"{self.parts.folder}/{_COMMITTING}", b"")
        try:
            target.remove(others)
            paths = target.publish(names, self._overwrite)
        except BaseException as error:
            add_note(error, f"What the tasks wrote is kept in {target.sibling(self.parts.folder).path}.")
            raise
        target.clear(self.parts.folder)
        return paths

    def discard(self) -> None:
        """Removes the parts, unless a commit has begun: then they may be the only copy of the data."""
        if _COMMITTING not in self.parts.target.sizes(self.parts.folder):
            self.parts.target.clear(self.parts.folder)
