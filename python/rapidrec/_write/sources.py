"""The forms in which the package's own code passes data to `write`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from .. import _native
from .._schema.specs import Schema
from .narrowing import Narrowing


class Batches(NamedTuple):
    """Batches to write. Each is a dict of columns or a list of payloads."""

    batches: Iterable[Mapping[str, Any] | _native.Strings]
    rows: int | None = None
    """The total number of rows, if it is known."""


class WriteSource(NamedTuple):
    """What a `Dataset` or a `Loader` returns from `__rapidrec_write__(schema)`.

    `write` calls that method on any data that has it, because this layer cannot import those classes.
    """

    schema: Schema
    """The user's schema, with specs added for the arrays that must be encoded."""
    batches: Iterable[Mapping[str, Any]] | None
    """With None, `write` iterates the data itself, as rows."""
    count_rows: Callable[[], int] | None
    """Called only if the total is needed, because counting may read the files."""
    narrowing: Narrowing | None = None
    """Given by a converter, whose warnings name its own options."""
    is_count_cheap: bool = False

    def __rapidrec_write__(self, given: Schema) -> "WriteSource":
        return self
