"""Reads a plan so that `write` can store its rows again."""

from collections.abc import Iterator
from dataclasses import replace

from .._schema.image import Image
from .._schema.specs import Schema, media_in, stored_specs, undecoded
from .._write.sources import WriteSource
from .plan import ReadPlan
from .reader import read_batches
from .view_rows import can_copy


def serialized_rows(plan: ReadPlan) -> Iterator[bytes]:
    """The payloads that `write` would store."""
    from .._write import serialize

    source = write_source(plan, {})
    for batch in source.batches or ():
        yield from serialize(batch, source.schema).tolist()


def write_source(plan: ReadPlan, given: Schema) -> WriteSource:
    """Arrays that were stored in bytes values are stored that way again, unless `given` has their keys."""
    projection, written = plan.projection(), dict(given)
    read = {key: spec for key, spec in projection.schema.items() if key in given}
    others = {key: spec for key, spec in projection.schema.items() if key not in given}
    for key, spec in stored_specs(others).items():
        # An image is encoded again if it is resized, or if its region must fit it. Other bytes are copied,
        # which is faster and exact.
        is_changed = isinstance(media := media_in(spec), Image) and (media.resize or media.region_key)
        if is_changed or (media and not can_copy(plan, key)):
            read[key] = written[key] = spec
        else:
            read[key] = undecoded(spec)
    if not read:
        # A batch with no columns has no length, so the records are written as rows.
        return WriteSource(written, None, plan.count_rows)
    in_order = {key: read[key] for key in [*projection.schema, *read] if key in read}
    batches = read_batches(replace(plan, columns=projection._replace(schema=in_order)))
    return WriteSource(written, (batch.data for batch in batches), plan.count_rows)
