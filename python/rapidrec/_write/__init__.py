"""Writing: user data, to columns, to flat arrays, to staged files, to their final names."""

from .api import Writer, serialize, write
from .sources import Batches

__all__ = ["Batches", "Writer", "serialize", "write"]
