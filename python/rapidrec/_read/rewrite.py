"""Reads a plan so that `write` can store its rows again."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from .._schema.derived import as_written, source_key_of
from .._schema.fields import flatten
from .._schema.image import Image
from .._schema.keys import WholeRecord
from .._schema.specs import Schema, media_in, stored_specs, undecoded, with_key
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


def with_distinct_keys(specs: Schema, given: Schema, read: Schema) -> Schema:
    """`specs`, changed so that columns which share a key are written under their names, unless `given`."""
    fields = {name: flatten(name, as_written(spec)) for name, spec in stored_specs(read).items()}
    uses = Counter((field.key, bool(field.steps)) for field in fields.values())
    shared = {name for name, field in fields.items() if uses[field.key, bool(field.steps)] > 1} - given.keys()
    # A column keeps its key in a context beside a list, so it needs a spec that says so.
    renamed = {spec.key for spec in specs.values() if isinstance(spec.key, str)}
    specs = {name: read[name] for name in read if name in renamed} | specs
    return {name: with_key(spec, None) if name in shared else spec for name, spec in specs.items()}


def _changed_images(schema: Schema, given: Schema) -> set[str]:
    """The images to encode again. Other bytes are copied, which is faster and exact."""
    images = {key: media for key, spec in schema.items() if isinstance(media := media_in(spec), Image)}
    changed = {key for key, image in images.items() if image.resize or image.region_key or key in given}
    # A mask must be flipped with its image.
    has_flips = any(images[key].random_flip for key in changed)
    return changed | {key for key, image in images.items() if has_flips and image.random_flip}


def write_source(plan: ReadPlan, given: Schema) -> WriteSource:
    """Arrays that were stored in bytes values are stored that way again, unless `given` has their keys."""
    projection, written = plan.projection(), dict(given)
    read = {key: spec for key, spec in projection.schema.items() if key in given}
    others = {key: spec for key, spec in projection.schema.items() if key not in given}
    changed = _changed_images(stored_specs(projection.schema), given)
    for key, spec in stored_specs(others).items():
        media = media_in(spec)
        if key in changed or (media and not can_copy(plan, key)):
            read[key] = written[key] = spec
        else:
            read[key] = undecoded(spec)
            if isinstance(spec.key, str | WholeRecord) and not source_key_of(spec):
                written[key] = read[key]
    written = with_distinct_keys(written, given, read)
    if not read:
        # A batch with no columns has no length, so the records are written as rows.
        return WriteSource(written, None, plan.count_rows)
    in_order = {key: read[key] for key in [*projection.schema, *read] if key in read}
    batches = read_batches(replace(plan, columns=projection._replace(schema=in_order)))
    return WriteSource(
        written, (batch.data for batch in batches), None if plan.files.pipe else plan.count_rows
    )
