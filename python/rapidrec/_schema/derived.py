"""Columns that a spec adds beside its own, such as that of an image's `region_key`."""

from .specs import (
    Derived,
    Fixed,
    Media,
    Nullable,
    Schema,
    Spec,
    Steps,
    VarLen,
    media_in,
    with_inner,
    with_key,
)


def source_key_of(spec: Spec) -> str | None:
    """The key that the column is computed from, if it is derived."""
    media = media_in(spec)
    return media.source_key if isinstance(media, Derived) else None


def with_derived(schema: Schema) -> Schema:
    """`schema`, with each derived column after the one that adds it."""
    # Those that are given may come from a spec that has since been overridden.
    given = {key: spec for key, spec in schema.items() if source_key_of(spec) not in schema}
    complete: Schema = {}
    for key, spec in given.items():
        complete[key], media = spec, media_in(spec)
        for name, derived in media._derived(key).items() if media else ():
            if name in given or name in complete:
                raise taken_key_error(name, key)
            complete[name] = with_key(_with_item(spec, derived), spec.key)
    return complete


def keys_with_derived(keys: list[str], schema: Schema) -> list[str]:
    """`keys`, and the columns of `schema` that are derived from them."""
    derived = [name for name, spec in schema.items() if source_key_of(spec) in keys]
    return keys + [name for name in derived if name not in keys]


def as_written(spec: Spec) -> Spec:
    """A derived column is written as the numbers that it holds, under its own name."""
    if isinstance(media := media_in(spec), Derived):
        return with_key(_with_item(spec, Fixed(media._element, media._shape or ())), None)
    return spec


def taken_key_error(name: str, source_key: str) -> ValueError:
    return ValueError(f"the region_key of {source_key!r} is {name!r}, which is already a column")


def _with_item(spec: Spec, item: Media | Fixed) -> Spec:
    """`spec`, with `item` in the place of its array."""
    if isinstance(spec, Nullable | Steps):
        return with_inner(spec, _with_item(spec.spec, item))
    if not isinstance(spec, VarLen):
        return item
    return (
        VarLen(item.dtype, item.shape, spec.pad_to)
        if isinstance(item, Fixed)
        else VarLen(item, (), spec.pad_to)
    )
