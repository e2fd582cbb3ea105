"""Checks the arguments that say where `write` and `Writer` put their records."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from .._storage.appends import AppendTarget, refuse_append
from .._storage.names import PathLike
from .._storage.standard_streams import StandardOutput, is_standard
from .._storage.target import LocalTarget, Target, target_of
from .codec import Codec

if TYPE_CHECKING:
    from .._index.saving import IndexTarget


class Destination(NamedTuple):
    target: "Target | StandardOutput"
    codec: Codec
    index_target: "IndexTarget | None"

    @classmethod
    def of_arguments(
        cls,
        path: PathLike,
        compression: tuple[str | None, int | None],
        index: PathLike | None,
        is_sharded: bool,
        overwrite: bool,
        append: bool,
        storage_options: Mapping[str, Any] | None,
    ) -> "Destination":
        """`compression` is its name and its level."""
        if is_standard(path):
            if is_sharded or append or index is not None:
                raise ValueError("'-' is standard output, so it cannot be sharded, indexed or appended to")
            return cls(StandardOutput(), Codec.of("-", *compression), None)
        target = target_of(path, storage_options)
        codec = Codec.of(target.path, *compression)
        if append and overwrite:
            raise ValueError("append=True keeps the file and overwrite=True replaces it: pass only one")
        if append and not target.is_folder:
            obstacles = {
                "this is a URL": not isinstance(target, LocalTarget),
                f"this would be compressed with {codec.name}": codec.name != "none",
                "shards were asked for": is_sharded,
                "an index was asked for": index is not None,
            }
            for reason in filter(obstacles.get, obstacles):
                refuse_append(target.path, reason)
            target = AppendTarget(target.path)
        return cls(target, codec, index_target(index, target, overwrite, storage_options))


def index_target(
    index: PathLike | None, data: Target, overwrite: bool, storage_options: Mapping[str, Any] | None
) -> "IndexTarget | None":
    if index is None:
        return None
    from .._index.saving import IndexTarget

    return IndexTarget(index, [data.path], overwrite, storage_options)
