"""Reads prepared TensorFlow Datasets and RLDS folders. It needs neither TensorFlow nor TFDS."""

import errno
import os
from dataclasses import replace
from typing import Any

import numpy as np

from .._read.dataset import Dataset, infer_schema, plan_of, with_plan
from .._schema.specs import stored_specs
from .._storage.names import PathLike
from .._util.errors import warn
from ._features import Features
from ._folder import FEATURES, INFO, Folder
from ._older import older_schema
from ._splits import Slice, Splits

__all__ = ["load"]


class _Prepared(Dataset):
    class_names: dict[str, list[str]]


def load(folder: PathLike, split: str, **dataset_options: Any) -> _Prepared:
    """Opens a split, with the schema that `features.json` describes. Nested keys are joined by "/".

    The dataset's `class_names` maps the key of each class label to the names of its classes.

    Args:
        folder: The path or URL of the folder that holds `dataset_info.json`, or of a folder above it that
            holds only one dataset.
        split: A name, a slice such as "train[:95%]", "train[10:20]" or "train[:2shard]", several of those
            joined by "+", or "all".
        dataset_options: Further arguments of `Dataset`, such as `columns`, `overrides` and `on_corrupt`.
    """
    storage_options = dataset_options.get("storage_options")
    found = Folder.find(os.fsdecode(folder), storage_options)
    if (info := found.read_json(INFO)) is None:
        raise FileNotFoundError(errno.ENOENT, "A prepared TFDS dataset needs this file", found.path_of(INFO))
    splits = Splits(found, info)
    parts = [(each, each.shards_of(splits.shards(each.split))) for each in splits.slices(split)]
    if not (files := [path for _, paths in parts for path in paths]):
        raise ValueError(f"the split {split!r} has no shards in {found.path}")
    features = _features_of(found, info, files, storage_options)

    dataset = _Prepared(files, dict(sorted(features.schema.items())), **dataset_options)
    plan = plan_of(dataset)
    # These keys come from the metadata, so one that no record has is not a mistake of the user.
    plan.files.settled_keys.update(dict.fromkeys(stored_specs(features.schema), True))
    chosen = plan.projection()
    text = {
        key: spec for key, spec in features.text.items() if chosen.schema.get(key) == features.schema[key]
    }
    dataset = with_plan(dataset, replace(plan, columns=chosen._replace(table_schema=chosen.schema | text)))
    names = {key: found.read_lines(name) for key, name in features.label_files.items()}
    dataset.class_names = {key: lines for key, lines in names.items() if lines is not None}
    return _sliced(dataset, parts) if any(each.needs_counts for each, _ in parts) else dataset


def _features_of(folder: Folder, info: dict[str, Any], files: list[str], storage_options: Any) -> Features:
    root, features = folder.read_json(FEATURES), Features()
    if root is None:
        features.schema = older_schema(folder, info, infer_schema(files, storage_options=storage_options))
        features.label_files = {key: key.replace("/", "-") + ".labels.txt" for key in features.schema}
        return features
    try:
        features.add(root)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise folder.malformed(FEATURES, repr(error)) from error
    stored = infer_schema(files, storage_options=storage_options) if features.undecoded else {}
    for key, name in features.undecoded.items():
        warn(
            f"the feature {key!r} is a {name}, which rapidrec does not decode. It comes back as it is stored."
        )
        features.schema |= {
            child: spec for child, spec in stored.items() if f"{child}/".startswith(f"{key}/")
        }
    if not features.schema:
        raise folder.malformed(FEATURES, "it describes no feature that the records have")
    return features


def _sliced(dataset: _Prepared, parts: list[tuple[Slice, list[str]]]) -> _Prepared:
    """The records are counted, because the metadata's lengths are often wrong."""
    plan, rows, first_file, first_row = plan_of(dataset), [], 0, 0
    counts = plan.files.index(plan.files.snapshot(), plan.budget.threads, "count").counts
    if plan.files.skipped.lost:
        warn(
            "the slice counts only the records that are not damaged, so it may take some that another slice "
            "of the intact files has. Slice by shards to keep the two apart."
        )
    for part, files in parts:
        records = sum(counts[first_file : first_file + len(files)])
        own = part.rows_of(records)
        rows.append(np.arange(first_row + own.start, first_row + own.stop))
        first_file, first_row = first_file + len(files), first_row + records
    return with_plan(dataset, plan_of(dataset.select(np.concatenate(rows))))
