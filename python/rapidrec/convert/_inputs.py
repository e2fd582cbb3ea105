"""Finds and opens the files that a converter reads: local ones, URLs and standard input."""

import errno
import glob
import gzip
import io
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any, NamedTuple

from .._storage.names import PathLike, is_url, local_path
from .._storage.standard_streams import is_standard
from .._util.extras import require

_ARROW_CODECS = {".bz2": "bz2", ".lz4": "lz4", ".zst": "zstd"}


class Input(NamedTuple):
    """A file that can be read more than once."""

    name: str
    open: Callable[[], IO[bytes]]

    @contextmanager
    def inflated(self) -> Iterator[Any]:
        suffix = os.path.splitext(self.name)[1].lower()
        with self.open() as file:
            if suffix in _ARROW_CODECS:
                yield require("pyarrow", "arrow").CompressedInputStream(file, _ARROW_CODECS[suffix])
            else:
                yield gzip.GzipFile(fileobj=file) if suffix == ".gz" else file

    @contextmanager
    def text(self, encoding: str = "utf-8", **options: Any) -> Iterator[io.TextIOWrapper]:
        """A byte order mark overrides `encoding`."""
        with self.inflated() as file:
            marked = json.detect_encoding(file.read(4))
        with self.inflated() as file:
            has_mark = marked in ("utf-8-sig", "utf-16", "utf-32")
            yield io.TextIOWrapper(file, marked if has_mark else encoding, **options)


def local_input(path: str, name: str | None = None) -> Input:
    return Input(name or path, lambda: open(path, "rb"))


@contextmanager
def inputs_of(
    source: PathLike, suffixes: tuple[str, ...], has_partitions: bool = False
) -> Iterator[list[Input]]:
    """A file, the matches of a glob, or the files in a folder that have one of `suffixes`.

    With `has_partitions`, a local folder's sub-folders that are named `key=value` count too.
    """
    name = os.fsdecode(source)
    with ExitStack() as stack:
        if is_standard(source):
            found = [_copy_of(sys.stdin.buffer, "<stdin>", stack)]
        elif is_url(name):
            found = _remote_inputs(name, suffixes)
        elif os.path.isdir(name := local_path(name)):
            paths = glob.glob(os.path.join(glob.escape(name), "*"))
            while has_partitions and (
                inner := [path for path in paths if "=" in os.path.basename(path) and os.path.isdir(path)]
            ):
                paths = [
                    *set(paths).difference(inner),
                    *(each for path in inner for each in glob.glob(os.path.join(glob.escape(path), "*"))),
                ]
            found = [
                local_input(path) for path in paths if _has_suffix(path, suffixes) and os.path.isfile(path)
            ]
        elif os.path.exists(name) and not os.path.isfile(name):
            found = [_copy_of(stack.enter_context(open(name, "rb")), name, stack)]
        else:
            paths = [name] if os.path.exists(name) else glob.glob(name, recursive=True)
            if odd := [path for path in paths if not os.path.isfile(path)]:
                raise OSError(errno.EINVAL, "Not a regular file. Use a narrower glob", odd[0])
            found = list(map(local_input, paths))
        if not found:
            raise FileNotFoundError(errno.ENOENT, f"No {suffixes[0]} file found", name.partition("?")[0])
        yield sorted(found, key=lambda each: each.name)


def _has_suffix(name: str, suffixes: tuple[str, ...]) -> bool:
    return name.lower().removesuffix(".gz").endswith(suffixes)


def _copy_of(pipe: IO[bytes], name: str, stack: ExitStack) -> Input:
    """A column's kind may show only in the last row, so a converter may need a second pass."""
    path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory(prefix="rapidrec-")), "input")
    with open(path, "wb") as copy:
        shutil.copyfileobj(pipe, copy)
    return local_input(path, name)


def _remote_inputs(url: str, suffixes: tuple[str, ...]) -> list[Input]:
    from .._storage.remote.listing import objects_named
    from .._storage.remote_file import open_object

    objects = objects_named(url, partial(_has_suffix, suffixes=suffixes))
    return [Input(each.location.url, partial(open_object, each)) for each in objects]
