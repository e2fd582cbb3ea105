"""Writing. User data becomes columns, then flat arrays, then staged files, which are then committed."""

from .api import Writer, serialize, write
from .sources import Batches

__all__ = ["Batches", "Writer", "serialize", "write"]
