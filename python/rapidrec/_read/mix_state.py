"""The part of a loader's state that says how many rows each source of a mix has given."""

import base64
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _native
from .._columns import Array
from .._util.arguments import whole_number
from .orders import view_options
from .plan import Blocks, MixOrigin, MixRows, ReadPlan
from .view_rows import digest_of


def weights_digest(rows: MixRows) -> str:
    return digest_of(rows.weights)[:16]


def _draws(plan: ReadPlan, rows: MixRows) -> Array:
    """For each lane and each source, the draws before the plan's start."""
    return np.array(
        _native.mix_draws(rows.weights, rows.length, view_options(plan), plan.start.rows), np.uint64
    )


def save_draws(plan: ReadPlan, rows: MixRows) -> dict[str, Any]:
    draws, origin = _draws(plan, rows), plan.mix_origin
    state: dict[str, Any] = {"draws": draws.sum(axis=0).tolist()}
    if isinstance(plan.order, Blocks):
        # Lanes differ by a few draws, so this takes a few bits for each.
        differences = np.diff(draws, axis=0, prepend=np.uint64(0)).T.astype("<u8")
        state["lane_draws"] = base64.b64encode(zlib.compress(differences.tobytes(), 9)).decode()
    if origin and origin[:2] <= (plan.epoch, plan.start.rows):
        state["weights_since"] = [origin.epoch, origin.rows]
    return state


def restore_draws(plan: ReadPlan, rows: MixRows, state: Mapping[str, Any]) -> ReadPlan:
    """`plan`, which has the state's epoch and start, with sources that continue where the state left them."""
    since = (
        state.get("weights_since")
        if state.get("weights") == weights_digest(rows)
        else [plan.epoch, plan.start.rows]
    )
    try:
        epoch, start = (whole_number("weights_since", each, minimum=0) for each in since or (0, 0))
        plan = replace(plan, mix_origin=MixOrigin(epoch, start, []) if since else None)
        if isinstance(plan.order, Blocks):
            differences = np.frombuffer(zlib.decompress(base64.b64decode(state["lane_draws"])), "<u8")
            saved = np.cumsum(differences.reshape(len(rows.weights), -1).T, axis=0, dtype=np.uint64)
        else:
            saved = np.array([state["draws"]], np.uint64)
        scheduled = _draws(plan, rows)
        is_valid = (
            saved.shape == scheduled.shape and (saved >= scheduled if since else saved == scheduled).all()
        )
    except (KeyError, TypeError, ValueError, OverflowError, zlib.error):
        is_valid = False
    if not is_valid:
        raise ValueError("the state is damaged: its draws do not fit this mix")
    return replace(plan, mix_origin=MixOrigin(epoch, start, (saved - scheduled).tolist())) if since else plan
