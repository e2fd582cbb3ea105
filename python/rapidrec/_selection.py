"""Settling which features a data set decodes, from `schema`, `columns`, `overrides` and a sample."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ._infer import DEFAULT_SAMPLE_BYTES, Survey, unknown_key
from ._specs import Schema, as_schema


class Selection(NamedTuple):
    """The features to decode."""

    schema: Schema
    table_schema: Schema
    """As `schema`, but inferred text has the dtype "str"."""
    inferred: frozenset[str] = frozenset()
    closed: bool = False
    """Whether these are meant to be all the features there are."""
    sampled: bool = False
    """Whether reading every record might give another answer."""


class FeatureRequest:
    """The features that the user asked for."""

    def __init__(
        self,
        schema: Mapping[str, Any] | None,
        columns: Iterable[str] | None,
        overrides: Mapping[str, Any] | None,
    ) -> None:
        self.schema = None if schema is None else as_schema(schema)
        self.overrides = as_schema(overrides or {}, "overrides")
        self.columns = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
        if self.columns is not None and not (
            self.columns and all(isinstance(key, str) for key in self.columns)
        ):
            raise ValueError(f"columns must be a list of one or more keys, not {columns!r}")

    def without_data(self) -> Selection | None:
        """The selection, if no record has to be read to settle it."""
        if self.schema is not None:
            for key in [*(self.columns or ()), *self.overrides]:
                if key not in self.schema:
                    raise unknown_key(key, list(self.schema), "the schema")
            return self._given(self.schema | self.overrides)
        if self.columns and all(key in self.overrides for key in self.columns):
            return self._given(self.overrides)
        return None

    def infer(self, survey_of: Callable[[int | None], Survey], *, sampled: bool = True) -> Selection:
        """Settles the selection from a sample, or from every record."""
        survey = survey_of(DEFAULT_SAMPLE_BYTES if sampled else None)
        seen = set(survey.keys)
        unseen = [key for key in [*(self.columns or ()), *self.overrides] if key not in seen]
        if not survey.records:
            return (
                self.infer(survey_of, sampled=False) if sampled else Selection(self.overrides, self.overrides)
            )
        if unseen and sampled:
            # Reading everything could take hours, so a likely typo is reported at once.
            error = unknown_key(unseen[0], survey.keys, "the sampled records")
            if "Did you mean" in str(error):
                raise error
            return self.infer(survey_of, sampled=False)
        if unseen:
            raise unknown_key(unseen[0], survey.keys, "the data")
        wanted = self.columns and set(self.columns)
        inferred, as_text = (survey.schema(wanted, self.overrides, text) for text in (False, True))
        schema, for_tables = (
            self._chosen(dict(sorted((specs | self.overrides).items()))) for specs in (inferred, as_text)
        )
        return Selection(
            schema, for_tables, frozenset(inferred), closed=self.columns is None, sampled=sampled
        )

    def _given(self, schema: Schema) -> Selection:
        return Selection(self._chosen(schema), self._chosen(schema))

    def _chosen(self, schema: Schema) -> Schema:
        return schema if self.columns is None else {key: schema[key] for key in self.columns}
