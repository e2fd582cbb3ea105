"""Writing: user data, to columns, to flat arrays, to staged files, to their final names."""

from .api import Batches, Writer, serialize, write

__all__ = ["Batches", "Writer", "serialize", "write"]
