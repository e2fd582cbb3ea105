"""Warns when storing float64 values as float32 changes what the user wrote."""

from collections.abc import Callable

import numpy as np

from .. import _native
from .._columns import Array
from .._schema.inference import listing
from .._util.errors import warn

# A row may have thousands of keys, and each would get a warning.
_MAX_WARNINGS = 10


def _advise_schema(key: str) -> str:
    return (
        f'To keep every digit, describe {key!r} as Raw("float64") in the schema, with the shape () for one '
        'value a row. To accept the rounding, describe it as Fixed or VarLen of "float32".'
    )


class Narrowing:
    """The one rule for `write` and the converters. Each column is named once.

    A value is unchanged if its float32 is printed with the same digits, as 0.1 is. A whole number beyond
    2**24 must be exact, because it may be an id.
    """

    def __init__(self, advise: Callable[[str], str] = _advise_schema) -> None:
        self._advise, self._warnings = advise, 0
        self._named: set[str] = set()
        self._unreported: dict[str, float] = {}

    def is_settled(self, key: str) -> bool:
        """Whether further values of `key` need no check."""
        return key in self._named or self._warnings >= _MAX_WARNINGS

    def check(self, key: str, values: Array) -> None:
        if not self.is_settled(key):
            doubles = np.require(values, np.float64, ["C", "A"]).reshape(-1)
            if (place := _native.first_changed_by_narrowing(doubles)) is not None:
                self._named.add(key)
                self._unreported[key] = float(doubles[place])

    def report(self) -> None:
        """Gives one warning for the columns that have been found since the last call."""
        if not self._unreported:
            return
        (key, value), *others = self._unreported.items()
        self._unreported, self._warnings = {}, self._warnings + 1
        single = np.float32(value)
        stored = f"{single:.0f}" if 2**24 <= abs(value) < 2**64 else str(single)
        also = f" The same goes for {listing([name for name, _ in others])}." if others else ""
        last = " Further columns are not reported." if self._warnings == _MAX_WARNINGS else ""
        warn(
            f"column {key!r} is stored as float32, which keeps about 7 digits: "
            f"{repr(value).removesuffix('.0')} becomes {stored}. {self._advise(key)}{also}{last}"
        )
