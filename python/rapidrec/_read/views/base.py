"""What the views of one source have in common."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ..._schema.descriptors import descriptor_of
from ..._schema.inference import unknown_key
from ..._schema.keys import FieldPath
from ..._schema.projection import InferredProjection, Projection, Request
from ..._schema.specs import Schema
from ..absent_keys import required_keys, warn_of_absent_keys
from ..plan import ReadPlan, ViewRows
from ..rows import FileSizes, file_sizes_of


@dataclass(frozen=True, eq=False)
class OneSource(ViewRows):
    source: ReadPlan

    @property
    def sources(self) -> Sequence[ReadPlan]:
        return [self.source]


def keys_of(name: str, keys: str | Iterable[str]) -> list[str]:
    listed = [keys] if isinstance(keys, str) else list(keys) if isinstance(keys, Iterable) else []
    if not (listed and all(isinstance(key, str) for key in listed)):
        raise ValueError(f"{name} must be a key or a list of one or more keys, not {keys!r}")
    return list(dict.fromkeys(listed))


def check_is_no_mix(plan: ReadPlan, operation: str) -> None:
    if isinstance(plan.rows, ViewRows) and plan.rows.is_mix:
        raise ValueError(
            f"the rows of a mix change with the seed and the epoch, so it has no {operation}. "
            f"Apply {operation} to its sources first, and mix the results."
        )


def as_source(plan: ReadPlan, keys: list[str] | None = None) -> ReadPlan:
    """`plan` with its columns settled. With `keys` it has just those, even if `plan` leaves some out."""
    plan.files.check_is_no_pipe("a view")
    projection = plan.projection() if keys is None else _projection_of(plan, keys)
    source = replace(plan, columns=projection, epoch=0)
    if not isinstance(plan.rows, ViewRows):
        warn_of_absent_keys(source, projection, required_keys(projection), is_final=False)
    return source


def _projection_of(plan: ReadPlan, keys: list[str]) -> Projection:
    if isinstance(plan.columns, InferredProjection):
        return plan.columns.of_columns(keys).get(plan.stats)
    known = plan.columns.left_out | plan.columns.schema
    if missing := [key for key in keys if key not in known]:
        if isinstance(plan.rows, ViewRows):
            raise unknown_key(missing[0], list(known), "the view")
        given = {key: known[key] for key in keys if key in known}
        message = next((spec.key.message for spec in known.values() if isinstance(spec.key, FieldPath)), None)
        request = Request(None, keys, given, message and descriptor_of(message))
        chosen = request.projection(plan.files.partition_specs())
        return chosen.get(plan.stats) if isinstance(chosen, InferredProjection) else chosen
    tables = known | plan.columns.table_schema
    inferred = plan.columns.inferred & set(keys)
    return Projection({key: known[key] for key in keys}, {key: tables[key] for key in keys}, inferred)


def view_plan(
    source: ReadPlan, rows: ViewRows, table_schema: Schema | None = None, is_random: bool = False
) -> ReadPlan:
    columns = Projection(rows.schema, table_schema or rows.schema, has_random_sources=is_random)
    return replace(source, columns=columns, rows=rows)


def sizes_of(plan: ReadPlan) -> FileSizes:
    plan.files.check_is_no_pipe("a view")
    return file_sizes_of(plan.files.snapshot())
