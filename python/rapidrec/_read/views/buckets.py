"""`bucket_by`."""

from dataclasses import replace

from ..._schema.inference import unknown_key
from ..._schema.media import Audio
from ..._schema.specs import Nullable, undecoded
from ..plan import Buckets, ReadPlan, Shuffled, ViewRows
from ..view_rows import views_in
from .base import as_source
from .lists import ListColumn, ListForm, first_pass, list_form, with_any_lengths


def bucketed(plan: ReadPlan, key: str) -> ReadPlan:
    """`plan`, with the length of `key` in each of its rows."""
    if not isinstance(key, str):
        raise TypeError(f"bucket_by must be the key of a column of lists, not {key!r}")
    if isinstance(plan.order, Shuffled) and (
        plan.order.buffer
        or (not isinstance(plan.rows, ViewRows) and plan.files.are_streams(plan.files.snapshot()))
    ):
        raise ValueError(
            "bucket_by cannot follow a buffer shuffle, which is what shuffle_buffer gives, and shuffle=True "
            'on compressed or remote files. Use shuffle="blocks".'
        )
    if key not in (schema := plan.projection().schema):
        raise unknown_key(key, list(schema), "the dataset")
    lengths = []
    for view in views_in(ReadPlan(plan.files, plan.columns, plan.rows, budget=plan.budget)):
        source = as_source(view, [key])
        source = replace(source, columns=(projection := with_any_lengths(source.projection(), [key])))
        spec = projection.schema[key]
        # The number of frames is known, although the shape of a frame is not.
        is_audio = isinstance(spec.spec if isinstance(spec, Nullable) else spec, Audio)
        form = ListForm(spec, is_array=True) if is_audio else list_form(key, spec, "bucket_by")
        stored = (
            projection.schema if form.is_array or isinstance(view.rows, ViewRows) else {key: undecoded(spec)}
        )
        lengths += first_pass(source, stored, [ListColumn(0, key, form.fixed_len)], "").arrays
    return replace(plan, buckets=Buckets(key, lengths))
