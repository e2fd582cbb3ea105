"""Writing: user data, to columns, to flat arrays, to staged files, to their final names."""

from .api import Writer, serialize, write

__all__ = ["Writer", "serialize", "write"]
