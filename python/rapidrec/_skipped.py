"""What `on_corrupt="skip"` has left out."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from . import _native
from ._errors import warn

_MOST_WARNINGS = 10
NESTED_FRAMES = (
    "Its end could not be told, so reading went on at the next sound header. "
    "If payloads hold TFRecord frames, the records that follow may be pieces of the damaged one."
)


class Skipped(NamedTuple):
    """A stretch of a file that gave no records."""

    path: str
    record: int | None
    """The number in its file of the first record that was lost."""
    offset: int
    """Where it starts. In a compressed file this counts inflated bytes."""
    end: int | None
    """Where it ends. None is the end of a compressed file."""
    feature: str | None
    """The key of the value that could not be decoded, if the record itself is sound."""
    reason: str
    searched: bool
    """Whether its end had to be searched for, so that what follows may have been part of a payload."""


def describe(loss: Skipped) -> str:
    stretch = (
        f"everything from byte {loss.offset}" if loss.end is None else f"bytes {loss.offset} to {loss.end}"
    )
    place = [
        loss.path,
        *([] if loss.record is None else [f"record {loss.record}"]),
        *([] if loss.feature is None else [f"feature {loss.feature!r}"]),
    ]
    return f"{', '.join(place)}: lost {stretch}: {loss.reason}{' ' + NESTED_FRAMES if loss.searched else ''}"


class Losses:
    """Each loss is listed once, however many passes meet it."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, int], Skipped] = {}
        self.warns = True

    def sorted(self) -> list[Skipped]:
        return [loss for _, loss in sorted(self._found.items())]

    def add(self, losses: Iterable[tuple[Any, ...]]) -> None:
        known = len(self._found)
        new = [
            loss
            for loss in (Skipped(path, record, offset or 0, *rest) for path, record, offset, *rest in losses)
            if self._found.setdefault((loss.path, loss.offset), loss) is loss
        ]
        for count, loss in enumerate(new[: max(_MOST_WARNINGS - known, 0)] if self.warns else (), known + 1):
            more = " Further damage is only listed in dataset.skipped." if count == _MOST_WARNINGS else ""
            warn(describe(loss) + more)


class SkippingReader:
    """A native reader whose losses are passed on as they are found."""

    def __init__(self, reader: _native.Reader, losses: Losses) -> None:
        self._reader, self._losses = reader, losses

    @property
    def seen(self) -> list[bool]:
        return self._reader.seen

    def __iter__(self) -> Iterator["_native._Step"]:
        for step in self._reader:
            self._report()
            yield step
        self._report()

    def rest(self) -> tuple[int, Any]:
        return self._reader.rest()

    def close(self) -> None:
        self._reader.close()
        self._report()

    def _report(self) -> None:
        if losses := self._reader.take_losses():
            self._losses.add(losses)
