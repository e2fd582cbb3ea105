"""Converts records to Parquet, JSON Lines, CSV and image files."""

import copy
import csv
import errno
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from .._columns.images import NO_IMAGES_MESSAGE, find_scalar, images_in, suffix_of
from .._columns.text import as_json, json_values
from .._read.dataset import Dataset, plan_of
from .._read.plan import ReadPlan
from .._read.reader import read_batches, with_widening
from .._storage.names import PathLike, Source, local_path
from .._storage.target import atomic_file, target_of
from .._util.errors import SchemaError, warn
from .._util.extras import require
from .._util.progress import progress_bar
from ._common import Converted

_ROW_GROUP_BYTES = 64 << 20
# A spreadsheet runs a cell that starts like this as a formula.
_FORMULA = re.compile(r"\s*[-=+@\uff0d\uff1d\uff0b\uff20]|[\t\r]")

# Writes a plan's rows to a path, and yields the number of rows after each batch.
_Save = Callable[[ReadPlan, str], Iterator[int]]


def to_parquet(
    source: Source | Dataset, destination: PathLike, *, overwrite: bool = False, progress: bool = False
) -> Converted:
    """Converts records to one Parquet file. Needs the `arrow` extra.

    The file has the same columns as `Dataset.to_arrow` returns.
    """
    pa, parquet = require("pyarrow", "arrow"), require("pyarrow.parquet", "arrow")
    from .._read.arrow import arrow_stream

    def save(plan: ReadPlan, path: str) -> Iterator[int]:
        stream, group, size = arrow_stream(plan), [], 0
        with parquet.ParquetWriter(path, stream.schema) as writer:
            for batch in stream:
                group.append(batch)
                yield len(batch)
                if (size := size + batch.nbytes) >= _ROW_GROUP_BYTES:
                    writer.write_table(pa.Table.from_batches(group))
                    group, size = [], 0
            writer.write_table(pa.Table.from_batches(group, stream.schema))

    return _export(source, destination, save, overwrite, progress)


def to_jsonl(
    source: Source | Dataset, destination: PathLike, *, overwrite: bool = False, progress: bool = False
) -> Converted:
    """Converts records to a JSON Lines file, with one object for each record.

    Bytes that are not text become `{"$base64": ...}`, and NaN becomes the string "NaN".
    """

    def save(plan: ReadPlan, path: str) -> Iterator[int]:
        keys = list(plan.projection().schema)
        with open(path, "w", encoding="utf-8", newline="") as file:
            for rows in _rows(plan):
                file.writelines(as_json(dict(zip(keys, row, strict=True))) + "\n" for row in rows)
                yield len(rows)

    return _export(source, destination, save, overwrite, progress)


def to_csv(
    source: Source | Dataset, destination: PathLike, *, overwrite: bool = False, progress: bool = False
) -> Converted:
    """Converts records to one CSV file, or to TSV if `destination` ends in `.tsv`.

    Lists are written as JSON. Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """

    def save(plan: ReadPlan, path: str) -> Iterator[int]:
        with open(path, "w", encoding="utf-8", newline="") as file:
            writer = csv.writer(
                file, delimiter="\t" if os.fsdecode(destination).lower().endswith(".tsv") else ","
            )
            writer.writerow(map(_cell, plan.projection().schema))
            for rows in _rows(plan):
                writer.writerows(map(_cell, row) for row in rows)
                yield len(rows)

    return _export(source, destination, save, overwrite, progress)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) and value != "-Infinity" else value
    return as_json(value) if isinstance(value, list | dict) else value


def _rows(plan: ReadPlan) -> Iterator[list[tuple[Any, ...]]]:
    for batch in read_batches(plan):
        columns = [json_values(column) for column in batch.data.values()]
        yield list(zip(*columns, strict=True)) if columns else [()] * batch.rows


def _export(
    source: Source | Dataset,
    destination: PathLike,
    save: _Save,
    overwrite: bool,
    progress: bool,
) -> Converted:
    dataset, path = _as_dataset(source), target_of(destination).path

    def attempt(plan: ReadPlan) -> int:
        with atomic_file(path, overwrite) as draft, progress_bar(progress, None) as advance:
            records = 0
            for rows in save(plan, draft):
                records += rows
                advance(rows)
        return records

    return Converted([path], with_widening(plan_of(dataset), attempt))


def _as_dataset(source: Source | Dataset) -> Dataset:
    return copy.copy(source) if isinstance(source, Dataset) else Dataset(source)


def to_images(
    source: Source | Dataset, destination: PathLike, *, overwrite: bool = False, progress: bool = False
) -> Converted:
    """Saves each image in the records as a file, in a sub-folder for each `label`.

    Raw uint8 pixels become PNG. A file is named after the record's `filename`, without its folders.
    If there is no `filename`, the record's number is used.
    """
    dataset, root = _as_dataset(source), os.path.abspath(local_path(os.fsdecode(destination)))
    if not overwrite and os.path.exists(root) and (not os.path.isdir(root) or os.listdir(root)):
        raise FileExistsError(
            errno.EEXIST, "Is not an empty folder; pass overwrite=True to replace files in it", root
        )
    # Saved files cannot be undone for a restart, so infer the schema from all records first.
    if plan_of(dataset).projection().sampled:
        plan_of(dataset).projection(from_all_records=True)
    taken: set[str] = set()
    records = without_image = 0
    with progress_bar(progress, None) as advance:
        for number, row in enumerate(dataset):
            label, images = find_scalar(row, "label"), list(images_in(row))
            folder = os.path.join(root, str(label)) if isinstance(label, np.integer) else root
            for place, (key, encoded) in enumerate(images):
                stem = _safe_stem(find_scalar(row, "filename", "name")) or f"{number:06}"
                stem += f"-{place}-{_safe_stem(key.replace('/', '_').encode())}" if len(images) > 1 else ""
                while (path := os.path.join(folder, f"{stem}.{suffix_of(encoded)}")).casefold() in taken:
                    stem += f"-{number}"
                taken.add(path.casefold())
                _save(path, encoded)
            records, without_image = records + bool(images), without_image + (not images)
            advance(1)
    if not records:
        raise SchemaError(NO_IMAGES_MESSAGE)
    if without_image:
        warn(f"{without_image} records hold no image.")
    return Converted([root], records)


def _safe_stem(name: Any) -> str:
    """A stored name without its folders, its suffix, or characters special to a file system or shell."""
    text = unicodedata.normalize("NFC", name.decode(errors="replace")) if isinstance(name, bytes) else ""
    stem = re.sub(r"[^\w. -]", "_", PureWindowsPath(text).stem).strip(". -")[:40]
    return f"_{stem}" if re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?", stem) else stem


def _save(path: str, content: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    # Removed first, so that a link of this name is not followed.
    with suppress(FileNotFoundError):
        os.remove(path)
    with open(path, "xb") as file:
        file.write(content)
