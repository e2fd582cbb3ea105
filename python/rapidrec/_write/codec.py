"""How output is compressed."""

import os
from typing import NamedTuple

from .._util.arguments import compression_name, whole_number

SUFFIXES = {
    **dict.fromkeys([".gz", ".gzip"], "gzip"),
    **dict.fromkeys([".zz", ".zlib", ".z", ".deflate"], "zlib"),
    **dict.fromkeys([".zst", ".zstd"], "zstd"),
}
_UNWRITTEN_SUFFIXES = (".7z", ".br", ".bz2", ".lz4", ".lzma", ".lzo", ".snappy", ".sz", ".xz", ".zip")
# To zlib, -1 means its default.
_LEVELS = {"gzip": (-1, 9), "zlib": (-1, 9), "zstd": (-(1 << 17), 22)}


class Codec(NamedTuple):
    name: str = "none"
    level: int | None = None

    @classmethod
    def of(cls, path: str, compression: str | None, level: int | None) -> "Codec":
        """Checks the arguments of `write`."""
        name, suffix = compression_name(compression), os.path.splitext(path)[1].lower()
        if name == "snappy" or (name == "auto" and suffix in _UNWRITTEN_SUFFIXES):
            what = "Snappy" if name == "snappy" else f"the compression that {suffix} stands for"
            raise ValueError(
                f"{path}: rapidrec does not write {what}. End the name in .gz for gzip, in .zz for zlib, "
                "in .zst for zstd, or in .tfrecord for no compression."
            )
        name = SUFFIXES.get(suffix, "none") if name == "auto" else name
        if level is None:
            return cls(name)
        if name == "none":
            raise ValueError(
                f"{path} is not compressed, so it takes no compression_level. End its name in .gz."
            )
        lowest, highest = _LEVELS[name]
        if (level := whole_number("compression_level", level, minimum=lowest)) > highest:
            raise ValueError(f"compression_level must be at most {highest} for {name}, not {level}")
        return cls(name, None if name != "zstd" and level == -1 else level)

    @property
    def suffix(self) -> str:
        """The usual ending of a file's name."""
        return next((suffix for suffix, name in SUFFIXES.items() if name == self.name), "")
