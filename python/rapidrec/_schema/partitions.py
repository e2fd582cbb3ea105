"""The columns of a partitioned folder."""

import re
from collections.abc import Collection, Mapping

from .._util.errors import SchemaError
from .keys import PartitionKey
from .specs import Fixed, Nullable, Schema, Spec, with_key


def partition_specs(values: Mapping[str, Collection[str | None]]) -> Schema:
    """`values` has those of each key. None is a missing one."""
    return {key: with_key(_inferred(found), PartitionKey(key)) for key, found in values.items()}


def _inferred(values: Collection[str | None]) -> Spec:
    # A value such as "007" stays text, because a number would lose its zeros.
    present = [value for value in values if value is not None]
    are_numbers = present and all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value) for value in present)
    spec = Fixed("int64" if are_numbers else "str")
    return spec if len(present) == len(values) else Nullable(spec)


def with_partitions(schema: Schema, partitions: Collection[str]) -> Schema:
    """`schema`, in which the specs of the keys `partitions` read the folders' names."""
    keys = {name: spec.key or name for name, spec in schema.items()}
    return {
        name: _of_partition(key, spec) if isinstance(key := keys[name], str) and key in partitions else spec
        for name, spec in schema.items()
    }


def _of_partition(key: str, spec: Spec) -> Spec:
    item = with_key(spec.spec if isinstance(spec, Nullable) else spec, None)
    if item not in (Fixed("int64"), Fixed("str"), Fixed("bytes")):
        raise SchemaError(
            f"{key!r} is a partition, so its spec must be Fixed of 'int64', 'str' or 'bytes', or a Nullable "
            f"of that; not {spec}.",
            feature=key,
        )
    return with_key(spec, PartitionKey(key))
