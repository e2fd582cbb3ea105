"""Reads prepared TensorFlow Datasets and RLDS folders. It needs neither TensorFlow nor TFDS."""

import errno
import glob
import json
import os
import re
from dataclasses import replace
from typing import Any

from .._read.dataset import Dataset, infer_schema, plan_of, with_plan
from .._schema.specs import stored_specs
from .._storage.data_files import check_shard_sets
from .._storage.names import PathLike, local_path
from .._util.errors import Error, suggestion, warn
from ._features import Features

__all__ = ["load"]

_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_NUMBERS = {"SHARD_X_OF_Y": "[0-9]+-of-[0-9]+", "SHARD_INDEX": "[0-9]+", "NUM_SHARDS": "[0-9]+"}


class _Prepared(Dataset):
    class_names: dict[str, list[str]]


def load(folder: PathLike, split: str, **dataset_options: Any) -> _Prepared:
    """Opens one split, with the schema that `features.json` describes. Nested keys are joined by "/".

    The dataset's `class_names` maps the key of each class label to the names of its classes.

    Args:
        folder: The folder that holds `features.json`, or a folder above it that holds only one dataset.
        split: The name of the split, or several names joined by "+".
        dataset_options: Further arguments of `Dataset`, such as `columns`, `overrides` and `on_corrupt`.
    """
    version_folder = _version_folder(local_path(os.fsdecode(folder)))
    info = _read_json(version_folder, "dataset_info.json")
    if (stored_as := info.get("fileFormat") or "tfrecord") != "tfrecord":
        raise Error(
            f"{version_folder} holds {stored_as} files. Prepare it with file_format='tfrecord'.",
            version_folder,
        )
    files = [path for name in split.split("+") for path in _shards(version_folder, info, name.strip())]
    try:
        features = Features(_read_json(version_folder, "features.json"))
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        path = os.path.join(version_folder, "features.json")
        raise Error(
            f"{path} is not as TFDS writes it ({error!r}). Use Dataset with a schema.", path
        ) from error

    schema = features.schema
    stored = infer_schema(files) if features.undecoded else {}
    for key, name in features.undecoded.items():
        warn(
            f"the feature {key!r} is a {name}, which rapidrec does not decode. It comes back as it is stored."
        )
        schema |= {child: spec for child, spec in stored.items() if f"{child}/".startswith(f"{key}/")}
    dataset = _Prepared(files, dict(sorted(schema.items())), **dataset_options)
    plan = plan_of(dataset)
    # These keys come from the metadata, so one that no record has is not a mistake of the user.
    plan.files.settled_keys.update(dict.fromkeys(stored_specs(schema), True))
    chosen = plan.projection()
    text = {key: spec for key, spec in features.text.items() if chosen.schema.get(key) == schema[key]}
    dataset = with_plan(dataset, replace(plan, columns=chosen._replace(table_schema=chosen.schema | text)))
    label_files = {key: os.path.join(version_folder, name) for key, name in features.label_files.items()}
    dataset.class_names = {key: _lines(path) for key, path in label_files.items() if os.path.exists(path)}
    return dataset


def _version_folder(folder: str) -> str:
    for depth in range(4):
        found = sorted(glob.glob(os.path.join(glob.escape(folder), *"*" * depth, "features.json")))
        if len(found) > 1:
            choices = ", ".join(map(os.path.dirname, found))
            raise Error(f"{folder} holds several prepared datasets. Name one of: {choices}", folder)
        if found:
            return os.path.dirname(found[0])
    raise FileNotFoundError(errno.ENOENT, "No prepared TFDS dataset (no features.json) was found in", folder)


def _read_json(folder: str, name: str) -> dict[str, Any]:
    with open(path := os.path.join(folder, name), "rb") as file:
        try:
            return dict(json.load(file))
        except (ValueError, TypeError, RecursionError) as error:
            raise Error(f"{path} is not a JSON object ({error}). Restore it.", path) from None


def _lines(path: str) -> list[str]:
    with open(path, encoding="utf-8-sig") as file:
        return [name for line in file if (name := line.strip())]


def _shards(folder: str, info: dict[str, Any], split: str) -> list[str]:
    """The split's files on disk. The metadata's lengths and counts are often wrong, so they are ignored."""
    splits = {entry.get("name", ""): entry for entry in info.get("splits", ())}
    template = splits.get(split, {}).get("filepathTemplate") or _TEMPLATE
    named = {"DATASET": info.get("name", ""), "SPLIT": split, "FILEFORMAT": "tfrecord"}
    placeholders = _NUMBERS | {name: re.escape(value) for name, value in named.items()}
    pattern = re.sub(r"\\\{(\w+)\\\}", lambda name: placeholders.get(name[1], ".*"), re.escape(template))
    names = glob.glob("/".join("*" * (template.count("/") + 1)), root_dir=folder)
    files = sorted(
        os.path.join(folder, name) for name in names if re.fullmatch(pattern, name.replace(os.sep, "/"))
    )
    if files:
        check_shard_sets(files)
        return files
    if split in splits:
        raise FileNotFoundError(errno.ENOENT, f"The split {split!r} is listed, but has no files in", folder)
    advice = (
        " To take part of a split, use .select() on it." if "[" in split else suggestion(split, list(splits))
    )
    raise ValueError(f"there is no split {split!r} in {folder}, only {', '.join(map(repr, splits))}.{advice}")
