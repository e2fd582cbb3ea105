"""Loader state, version 1: a position in an epoch, and the settings that give it its meaning."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .. import _native
from .._util.arguments import whole_number
from .mix_state import restore_draws, save_draws, weights_digest
from .plan import Blocks, MixRows, ReadPlan, Shuffled, ViewRows

_VERSION = 1
# The settings that `strict=False` lets differ.
_LENIENT = ("global_batch_size", "weights")


class Fingerprint(NamedTuple):
    """A digest of a plan's data, which stays the same when the files are moved or copied."""

    digest: str
    identities: Sequence[_native._Identity]
    """The versions of the files that it was computed from."""

    @classmethod
    def of(cls, plan: ReadPlan, snapshot: _native.Files) -> Fingerprint:
        """Covers the selected rows, and each file's name, size, and first and last bytes."""
        import hashlib

        digest = hashlib.sha256(plan.rows.fingerprint())
        for path, size, ends in zip(plan.files.paths, snapshot.sizes, snapshot.fingerprints(), strict=True):
            digest.update(os.fsencode(f"{os.path.basename(path)}\0{size}\0{ends}\0"))
        return cls(digest.hexdigest()[:32], snapshot.identities)


def save_state(plan: ReadPlan, digest: str) -> dict[str, Any]:
    """The state from which reading resumes at the plan's epoch and start."""
    rows, cursor = plan.start.rows, plan.start.cursor
    return {
        "version": _VERSION,
        "epoch": plan.epoch,
        "batches": plan.batches_before_start,
        "records": rows,
        "cursor": cursor and [cursor.file, cursor.offset, cursor.record],
        **_settings(plan, digest),
        **(save_draws(plan, plan.rows) if isinstance(plan.rows, MixRows) else {}),
        **({"indexed_records": plan.files.latest_count(plan.budget.threads)} if _has_numbering(plan) else {}),
    }


def restore_state(plan: ReadPlan, digest: str, state: Mapping[str, Any], *, strict: bool) -> ReadPlan:
    """`plan` with the epoch and start of `state`. It raises if the state was saved with other settings."""
    if not isinstance(state, Mapping) or "version" not in state:
        raise ValueError("this is not what Loader.state_dict returns")
    if whole_number("the state's version", state["version"]) != _VERSION:
        raise ValueError(f"the state has version {state['version']!r}, which needs a newer rapidrec")
    if plan.has_fresh_seed:
        plan = replace(plan, seed=whole_number("seed", state.get("seed"), minimum=0))
    settings = {"bucket_by": None} | _settings(plan, digest)
    if not strict:
        settings = {name: value for name, value in settings.items() if name not in _LENIENT}
    for name, ours in settings.items():
        if state.get(name) != ours:
            difference = "other files or rows" if name == "data" else f"{name}={state.get(name)}, not {ours}"
            difference = "other weights" if name == "weights" else difference
            advice = ". To allow that, pass strict=False" if name in _LENIENT else ""
            raise ValueError(f"the state was saved with {difference}, so it cannot be resumed here{advice}")
    epoch, rows = (whole_number(name, state.get(name), minimum=0) for name in ("epoch", "records"))
    cursor = None if state.get("cursor") is None else _checked_cursor(plan, state["cursor"])
    if cursor is None and rows and rows > (plan.count_rows_if_cheap() or rows):
        raise ValueError(f"the state is damaged: it counts {rows} records, but the dataset has fewer")
    if rows:
        _check_numbering(plan, state.get("indexed_records"))
    plan = replace(plan, epoch=epoch, start=_native.Position(rows, cursor))
    saved_size = whole_number("global_batch_size", state.get("global_batch_size"))
    is_resized = saved_size != plan.global_batch_size
    if isinstance(plan.rows, MixRows):
        if is_resized and isinstance(plan.order, Blocks):
            raise ValueError(
                'with shuffle="blocks", each lane of a mix keeps its own place in the sources, so the global '
                f"batch size must stay {saved_size}."
            )
        if rows and plan.buckets and state.get("weights") != weights_digest(plan.rows):
            _check_end_of_epoch(plan, saved_size, "with bucket_by, the weights")
        plan = restore_draws(plan, plan.rows, state)
    if rows and is_resized and (plan.buckets or isinstance(plan.order, Blocks)):
        reason = "bucket_by" if plan.buckets else 'shuffle="blocks"'
        _check_end_of_epoch(plan, saved_size, f"with {reason}, the global batch size")
        plan = replace(plan, start=_native.Position(plan.count_rows()))
    return plan


def _has_numbering(plan: ReadPlan) -> bool:
    # The digest of a view covers its number of rows.
    return not isinstance(plan.rows, ViewRows) and (
        bool(plan.files.given_index) or isinstance(plan.order, Blocks)
    )


def _check_numbering(plan: ReadPlan, saved: Any) -> None:
    """A given index counts records that were damaged after it was saved, and skipping without it does not."""
    if isinstance(plan.rows, ViewRows):
        return
    files, threads = plan.files, plan.budget.threads
    if saved is None and files.given_index and files.options.skip:
        saved = files.without_given_index().count(None, threads)
    is_certain = saved is None or not (files.options.skip or _has_numbering(plan))
    if not is_certain and saved != (now := files.count(None, threads)):
        raise ValueError(
            f"the state was saved when the files had {saved} records, but they have {now} here. Some are "
            "damaged: to resume, use the same index and on_corrupt as when the state was saved."
        )


def _check_end_of_epoch(plan: ReadPlan, saved_size: int, changed: str) -> None:
    """The order of the rest of an epoch would depend on what has changed."""
    if plan.count_rows() - plan.start.rows >= (saved_size if plan.sharding.remainder == "drop" else 1):
        raise ValueError(f"{changed} can change only between epochs. Finish this epoch as it was begun.")


def _checked_cursor(plan: ReadPlan, saved: Any) -> _native.Cursor:
    """A cursor past the end of a compressed file can only be found by reading, which then raises."""
    if isinstance(saved, Sequence) and len(saved) == 3:
        file, offset, record = (whole_number("cursor", number, minimum=0) for number in saved)
        if file in plan.files.ids:
            snapshot = plan.files.subset([file]).snapshot()
            if offset <= snapshot.sizes[0] or snapshot.compressions() != ["none"]:
                return _native.Cursor(file, offset, record)
    raise ValueError(f"the state is damaged: its cursor, {saved!r}, is outside the files")


def _settings(plan: ReadPlan, digest: str) -> dict[str, Any]:
    """Everything that decides which rows come before a position."""
    shuffled = plan.order if isinstance(plan.order, Shuffled) else None
    settings: dict[str, Any] = {
        "data": digest,
        "global_batch_size": plan.global_batch_size,
        "seed": plan.seed,
        "shuffle": shuffled is not None,
        "shuffle_buffer": shuffled and shuffled.buffer,
        # In file order, a position that was reached without skipping is before any corrupt data. It stays
        # valid when the user turns skipping on, so only a shuffle records this option.
        "on_corrupt": "skip" if shuffled and plan.files.options.skip else None,
    }
    if isinstance(plan.order, Blocks):
        settings |= {"shuffle": "blocks", "lanes": plan.order.lanes}
    if plan.buckets:
        settings["bucket_by"] = plan.buckets.key
    if isinstance(plan.rows, MixRows):
        settings["weights"] = weights_digest(plan.rows)
    return settings
