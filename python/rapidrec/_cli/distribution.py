"""The figures of `inspect --stats`. They cover every value, in memory that does not grow with the data."""

import math
from typing import Any

import numpy as np

from .. import _native
from .._columns import Array
from .._columns.text import as_text, json_values
from .content import brief

QUANTILES = (0.01, 0.25, 0.5, 0.75, 0.99)
_MAX_SORTED = 1 << 14
_MAX_COUNTED = 1 << 14
_TOP_VALUES = 5


class Moments:
    def __init__(self) -> None:
        self.count, self._origin, self._mean, self._squares = 0, 0, 0.0, 0.0

    def add(self, values: Array) -> None:
        # Large integers that are close together would lose their spread as floats.
        if not self.count and values.dtype == np.int64:
            self._origin = int(values[0])
        is_near = (
            values.dtype == np.int64
            and max(int(values.max()) - self._origin, self._origin - int(values.min())) < 2**63
        )
        doubles = (
            (values - self._origin).astype(np.float64)
            if is_near
            else values.astype(np.float64) - self._origin
        )
        with np.errstate(over="ignore", invalid="ignore"):
            mean, total = doubles.mean(), self.count + len(doubles)
            shift = mean - self._mean
            self._squares += (
                np.square(doubles - mean).sum() + shift * shift * self.count * len(doubles) / total
            )
            self._mean, self.count = self._mean + shift * len(doubles) / total, total

    @property
    def mean(self) -> float:
        return float(self._origin + self._mean)

    @property
    def deviation(self) -> float:
        return math.sqrt(self._squares / self.count)


class Quantiles:
    """Each value of level `n` stands for `2**n` values. A full level passes every other value to the next."""

    def __init__(self) -> None:
        self._levels: list[Array] = []
        self._random = np.random.default_rng(0)

    def add(self, values: Array) -> None:
        values = values.astype(np.float64)
        for level in range(64):
            if level == len(self._levels):
                self._levels.append(np.empty(0))
            self._levels[level] = values = np.concatenate([self._levels[level], values])
            if len(values) <= _MAX_SORTED:
                return
            odd = len(values) % 2
            self._levels[level], values = (
                values[:odd].copy(),
                np.sort(values[odd:])[self._random.integers(2) :: 2],
            )

    def weighted(self) -> tuple[Array, Array]:
        weights = np.concatenate(
            [np.full(len(values), 2**level) for level, values in enumerate(self._levels)]
        )
        return np.concatenate(self._levels), weights


def _quantiles(values: Array, weights: Array) -> list[float]:
    """As `numpy.quantile` of the values, each repeated by its weight."""
    order = np.argsort(values)
    values, ends = values[order].astype(np.float64), np.cumsum(weights[order])
    places = np.array(QUANTILES) * (ends[-1] - 1)
    below, above = (values[np.searchsorted(ends, each(places), "right")] for each in (np.floor, np.ceil))
    return list((below + (above - below) * (places % 1)).tolist())


class Frequencies:
    """Counts values by the method of Misra and Gries. Each count may be too low by `error`."""

    def __init__(self) -> None:
        self.values, self.counts, self.error = np.empty(0, np.int64), np.empty(0, np.int64), 0

    def add(self, values: Array, counts: Array) -> None:
        both = np.concatenate([self.values, values]) if len(self.values) else values
        self.values, places = np.unique(both, return_inverse=True)
        self.counts = np.bincount(places, np.concatenate([self.counts, counts])).astype(np.int64)
        if len(self.values) > _MAX_COUNTED:
            cut = int(np.partition(self.counts, -_MAX_COUNTED)[-_MAX_COUNTED])
            kept = self.counts > cut
            self.values, self.counts, self.error = (
                self.values[kept],
                self.counts[kept] - cut,
                self.error + cut,
            )

    def top(self) -> Array:
        return np.argsort(-self.counts, kind="stable")[:_TOP_VALUES]


class Distribution:
    """The numbers and the strings of one feature. Only finite numbers count."""

    def __init__(self) -> None:
        self._moments, self._quantiles = Moments(), Quantiles()
        self._numbers, self._hashes = Frequencies(), Frequencies()
        # The most frequent strings, by their hashes.
        self._texts: dict[int, str] = {}
        self._strings = 0

    def add_numbers(self, values: Array) -> None:
        values = values[np.isfinite(values)] if values.dtype.kind == "f" else values.astype(np.int64)
        if len(values):
            self._moments.add(values)
            self._quantiles.add(values)
            self._numbers.add(*np.unique(values, return_counts=True))

    def add_strings(self, strings: _native.Strings) -> None:
        hashes, places, counts = np.unique(strings.hash(2**63 - 1), return_index=True, return_counts=True)
        self._hashes.add(hashes, counts)
        self._strings += len(strings)
        # A string can rise in rank only in a batch that has it, so the text of each top one is at hand.
        kept = self._hashes.values[self._hashes.top()]
        new = np.isin(hashes, kept[~np.isin(kept, list(self._texts))])
        self._texts |= {
            int(key): _shown(strings.get(place))
            for key, place in zip(hashes[new], places[new].tolist(), strict=True)
        }
        self._texts = {key: self._texts[key] for key in kept.tolist() if key in self._texts}

    def as_json(self) -> dict[str, Any]:
        numbers, hashes = self._numbers, self._hashes
        values = [(_number(numbers.values[place]), int(numbers.counts[place])) for place in numbers.top()]
        values += [
            (self._texts[key], int(hashes.counts[place]))
            for place in hashes.top()
            if (key := int(hashes.values[place])) in self._texts
        ]
        is_exact = not (numbers.error or hashes.error)
        facts: dict[str, Any] = {"count": self._moments.count + self._strings}
        if self._moments.count:
            found = _quantiles(
                *(self._quantiles.weighted() if numbers.error else (numbers.values, numbers.counts))
            )
            facts |= {
                "mean": _number(self._moments.mean),
                "std": _number(self._moments.deviation),
                "quantiles": {
                    str(share): _number(value) for share, value in zip(QUANTILES, found, strict=True)
                },
            }
        return facts | {
            "distinct": len(numbers.values) + len(hashes.values) if is_exact else None,
            "most_frequent": sorted(values, key=lambda pair: -pair[1])[:_TOP_VALUES],
            "exact": is_exact,
        }


def _number(value: Any) -> Any:
    return json_values(np.array([value]))[0]


def _shown(value: bytes) -> str:
    return text if len(value) <= 200 and (text := as_text(value)) is not None else brief(value)
