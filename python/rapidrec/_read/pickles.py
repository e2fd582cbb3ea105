"""Versions the pickles of datasets and loaders, and loads those of earlier releases.

A pickle names the module of each class in it. If a class moves after a release, add its old name to
`_MOVED`. If attributes change, raise `_VERSION` and convert the old ones here.

Version 1 has no version field. `tests/data/pickles-v1` pins it.
"""

import importlib
import sys
import types
from dataclasses import replace
from functools import partial
from typing import Any

from .. import _native
from .._schema.projection import InferredProjection
from .._storage.snapshots import ReadOptions
from .epochs import LoaderOptions, shared_epoch
from .files import FileSet
from .plan import Batching, Budget, ReadPlan, Sequential, Sharding, Shuffled
from .rows import AllRows, Rows, SelectedRows, salts_of
from .state import Fingerprint
from .trainer_epochs import TrainerEpochs

_VERSION = 2
_VERSION_KEY = "_pickle_version"


class _OldObject:
    """Holds the attributes of an instance whose class no longer exists."""


class _OldTuple(tuple[Any, ...]):
    """Holds the fields of a named tuple whose class no longer exists."""

    def __new__(cls, *fields: Any) -> "_OldTuple":
        return super().__new__(cls, fields)


# For each old module, the current place of each class that pickles name in it.
_MOVED = {
    "_loader": {"_Place": "_read.pickles._OldTuple"},
    "_passes": {"FileSet": "_read.pickles._OldObject", "Pass": "_read.pickles._OldTuple"},
    "_remote": {},
    "_remote.location": {
        "Location": "_storage.remote.location.Location",
        "Object": "_storage.remote.location.Object",
    },
    "_selection": {
        "FeatureRequest": "_read.pickles._OldObject",
        "Selection": "_schema.projection.Projection",
    },
    "_skipped": {"Losses": "_read.pickles._OldObject", "Skipped": "_read.skipped.Skipped"},
}


def _find_moved(places: dict[str, str], name: str) -> Any:
    if name not in places:
        raise AttributeError(name)
    module, _, attribute = places[name].rpartition(".")
    return getattr(importlib.import_module(f"rapidrec.{module}"), attribute)


# Importing a submodule imports `rapidrec` first, so these are in place before pickle looks for them.
for _name, _places in _MOVED.items():
    _module = sys.modules[f"rapidrec.{_name}"] = types.ModuleType(f"rapidrec.{_name}")
    vars(_module)["__getattr__"] = partial(_find_moved, _places)


def with_version(attributes: dict[str, Any]) -> dict[str, Any]:
    return attributes | {_VERSION_KEY: _VERSION}


def _without_version(state: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    attributes = dict(state)
    if (version := attributes.pop(_VERSION_KEY, 1)) > _VERSION:
        raise ValueError(f"the pickle has version {version}, which needs a newer rapidrec")
    return version, attributes


def dataset_attributes(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a `Dataset`, from a pickle of any version. Those of a subclass are kept."""
    version, attributes = _without_version(state)
    attributes.pop("_row_decoder", None)
    if version == 1:
        request, projection = attributes.pop("_request"), attributes.pop("_selection")
        if projection is None or projection.sampled:
            projection = InferredProjection(request.columns, request.overrides, projection)
        record_ids, sizes = attributes.pop("_records"), attributes.pop("_sizes_at_selection")
        rows: Rows = AllRows()
        if record_ids is not None:
            rows = SelectedRows(record_ids, sizes, salts_of(record_ids) if projection.is_random else None)
        attributes["_epoch"] = shared_epoch(projection)
        attributes["_plan"] = ReadPlan(
            _file_set(attributes.pop("_files")),
            projection,
            rows,
            budget=Budget(attributes.pop("_threads")),
        )
    return attributes


def _file_set(old: Any) -> FileSet:
    # A dataset and its selections share one file set, and so one list of skipped ranges.
    if not hasattr(old, "converted"):
        old.converted = FileSet(old.paths, old.objects, ReadOptions(*old._options))
        old.converted.skipped.by_start = old.losses._found
    files: FileSet = old.converted
    return files


def loader_attributes(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a `Loader`, from a pickle of any version."""
    version, old = _without_version(state)
    if version > 1:
        return old
    _, batch_size, _, _, shuffle, buffer, *sharding, with_row_ids, prefetch = old["_wanted"][:13]
    plan = old["_dataset"]._plan
    epoch, rows, cursor = old["_place"]
    options = {name: old[f"_{name}"] for name in ("repeat", "index_key", "transform", "random_transform")}
    return {
        "_plan": replace(
            plan,
            order=Shuffled(buffer) if shuffle else Sequential(),
            sharding=Sharding(*sharding),
            batching=Batching(batch_size, with_row_ids),
            budget=plan.budget._replace(prefetch=prefetch),
            seed=old["_seed"],
        ),
        "_options": LoaderOptions(
            **options,
            progress=old["_progress"],
            convert=old["_finish"],
            convert_is_slow=old["_finish_is_slow"],
        ),
        "_dataset": old["_dataset"],
        "_epoch": epoch,
        "_position": _native.Position(rows, cursor and _native.Cursor(*cursor)),
        "_iterator": old["_current"],
        "_latest_plan": None,
        "_trainer_epochs": TrainerEpochs(),
        "_call_site": None,
        "_identities": old["_identities"],
        "_fingerprint": old["_fingerprint"] and Fingerprint(*reversed(old["_fingerprint"])),
    }
