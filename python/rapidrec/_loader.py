"""Batches of a data set."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ._arguments import whole_number
from ._columns import Batch

if TYPE_CHECKING:
    from ._dataset import Dataset


class Loader:
    """The batches of a `Dataset`, which `Dataset.batches` makes. Each iteration is one pass."""

    def __init__(self, dataset: Dataset, batch_size: int) -> None:
        self._dataset = dataset
        self._batch_size = whole_number("batch_size", batch_size)

    def __iter__(self) -> Iterator[Batch]:
        return (batch for _, batch in self._dataset._decoded(self._batch_size))
