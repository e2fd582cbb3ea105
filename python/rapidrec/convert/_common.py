"""What the converters share."""

import errno
import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, NotRequired, TypedDict

from .._schema.media import Raw
from .._schema.specs import Nullable
from .._storage.names import PathLike, local_path
from .._util.errors import SchemaError, suggestion
from .._write import Batches, write

# Maps each accepted type name to its standard name.
TYPES = {
    **dict.fromkeys(["int", "integer", "int64"], "int64"),
    **dict.fromkeys(["float", "float32"], "float32"),
    **dict.fromkeys(["double", "float64"], "float64"),
    **dict.fromkeys(["str", "string", "text", "bytes"], "str"),
    **dict.fromkeys(["bool", "boolean"], "bool"),
}


class Converted(NamedTuple):
    """The result of a conversion."""

    paths: list[str]
    """The data files, followed by the file of class names if there is one. For `to_images`, the folder."""
    records: int
    unreadable: Mapping[str, str] = {}
    """The path of each image or annotation file that was skipped, with the reason."""


class WriteOptions(TypedDict):
    shards: NotRequired[int | None]
    compression: NotRequired[str | None]
    compression_level: NotRequired[int | None]
    overwrite: NotRequired[bool]
    progress: NotRequired[bool]


def store(
    destination: PathLike,
    batches: Iterable[Mapping[str, Any]],
    rows: int | None,
    schema: Mapping[str, Any],
    options: WriteOptions,
) -> Converted:
    """Writes the batches. If the number of `rows` is known, the shards are even and keep the rows' order."""
    records = 0

    def counted() -> Iterator[Mapping[str, Any]]:
        nonlocal records
        for batch in batches:
            records += len(next(iter(batch.values()), ()))
            yield batch

    paths = write(destination, Batches(counted(), rows), schema, **options)
    return Converted(paths, records)


def input_files(source: PathLike, suffixes: tuple[str, ...]) -> list[str]:
    """A file, the matches of a glob, or the files in a folder that have one of `suffixes`."""
    path = local_path(os.fsdecode(source))
    if os.path.isdir(path):
        matches = glob.glob(os.path.join(glob.escape(path), "*"))
        matches = [match for match in matches if match.lower().removesuffix(".gz").endswith(suffixes)]
    else:
        matches = [path] if os.path.exists(path) else glob.glob(path, recursive=True)
    if not matches:
        raise FileNotFoundError(errno.ENOENT, f"No {suffixes[0]} file found", path)
    if odd := [match for match in matches if not os.path.isfile(match)]:
        raise OSError(
            errno.EINVAL, "Not a regular file. Save the input to a file, since it may be read twice", odd[0]
        )
    return sorted(matches)


def given_types(types: Mapping[str, Any] | None) -> dict[str, str]:
    names = {key: str(getattr(name, "__name__", name)).lower() for key, name in (types or {}).items()}
    for key, name in names.items():
        if name not in TYPES:
            raise ValueError(
                f"the type of {key!r} must be int64, float32, float64, bool or str, not {name!r}"
            )
    return {key: TYPES[name] for key, name in names.items()}


def exact_floats(types: Mapping[str, str]) -> dict[str, Any]:
    """An Example has no float64, so such a column is stored as raw bytes."""
    return {key: Nullable(Raw("float64", ())) for key, kind in types.items() if kind == "float64"}


def check_typed_keys(types: Mapping[str, str], keys: Iterable[str], path: str) -> None:
    known = list(keys)
    for key in sorted(types.keys() - set(known)):
        raise ValueError(
            f"a type is given for {key!r}, but {path} has no such column.{suggestion(key, known)}"
        )


def bad_input(path: str, problem: str, place: str = "", key: str | None = None) -> SchemaError:
    where = [path, place, None if key is None else f"column {key!r}"]
    return SchemaError(f"{', '.join(filter(None, where))}: {problem}", path, feature=key)
