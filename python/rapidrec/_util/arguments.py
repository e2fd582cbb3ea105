"""Checks for the arguments that several calls share."""

import operator
import os
from typing import Any

from .. import _native

_COMPRESSIONS = ("auto", "none", "gzip", "zlib", "zstd", "snappy")


def whole_number(name: str, value: Any, minimum: int = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = operator.index(value)
    if not minimum <= number < 2**63:
        raise ValueError(f"{name} must be at least {minimum} and below 2**63, not {number}")
    return number


def seed_number(seed: int | None) -> int:
    """None draws a fresh seed, which is small enough for any JSON parser to keep exact."""
    return int.from_bytes(os.urandom(6), "little") if seed is None else whole_number("seed", seed, minimum=0)


def thread_count(threads: int | None) -> int:
    return _native.default_threads() if threads is None else whole_number("threads", threads)


def compression_name(compression: str | None) -> str:
    """Accepts TensorFlow's spellings too: "GZIP", "ZLIB" and ""."""
    name = str(compression or "none").lower()
    if name not in _COMPRESSIONS:
        raise ValueError(
            f"compression must be 'auto', 'none', 'gzip', 'zlib', 'zstd' or 'snappy', not {compression!r}"
        )
    return name
