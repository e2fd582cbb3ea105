"""The exceptions that rapidrec raises, and helpers for warnings and messages."""

import itertools
import os
import sys
import warnings
from collections.abc import Iterator
from types import FrameType

_MAX_COMPARED_KEYS = 100


class Error(Exception):
    """The base of rapidrec's exceptions. An attribute that does not apply is None.

    Attributes:
        path: The file.
        record: The record's number in that file, from 0.
        offset: Where the record's frame starts. In a compressed file this counts inflated bytes.
        feature: The feature's key.
    """

    def __init__(
        self,
        message: str,
        path: str | None = None,
        record: int | None = None,
        offset: int | None = None,
        feature: str | None = None,
    ) -> None:
        super().__init__(message)
        self.path = path
        self.record = record
        self.offset = offset
        self.feature = feature


class CorruptRecordError(Error):
    """A file is corrupt, truncated, or not a TFRecord file."""


class SchemaError(Error, ValueError):
    """A valid record, or a value to be written, does not fit the schema."""


def _outside_frame() -> tuple[FrameType | None, int]:
    """The innermost frame outside rapidrec, and its stack level as seen from this function's caller."""
    package, frame, level = os.path.dirname(os.path.dirname(__file__)) + os.sep, sys._getframe(1), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    return frame, level


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns at the line that called into rapidrec."""
    warnings.warn(message, category, stacklevel=_outside_frame()[1])


def caller_frames() -> Iterator[FrameType]:
    """The call stack, from the frame that called into rapidrec outwards."""
    frame = _outside_frame()[0]
    while frame is not None:
        yield frame
        frame = frame.f_back


def suggestion(wanted: str, known: list[str], cutoff: float = 0.6) -> str:
    """A sentence that names the known key nearest to `wanted`, or "" if none is near."""
    import difflib

    by_lowercase = {key.lower(): key for key in known}
    if len(by_lowercase) > _MAX_COMPARED_KEYS:
        # Comparing two keys takes long, so a cheaper measure picks the candidates.
        pairs = set(itertools.pairwise(wanted.lower()))
        ranked = sorted(by_lowercase, key=lambda key: len(pairs ^ set(itertools.pairwise(key))))
        by_lowercase = {key: by_lowercase[key] for key in ranked[:_MAX_COMPARED_KEYS]}
    near = difflib.get_close_matches(wanted.lower(), by_lowercase, n=1, cutoff=cutoff)
    return f" Did you mean {by_lowercase[near[0]]!r}?" if near else ""
