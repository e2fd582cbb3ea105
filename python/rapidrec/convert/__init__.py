"""Converts other formats to TFRecord files and back, as the `rapidrec convert` command does.

Each function takes a source and a destination, and returns a `Converted`. It replaces no file unless
`overwrite=True`. The `from_*` functions also take `shards`, `compression`, `compression_level` and
`progress`, as `rapidrec.write` does.
"""

from ._coco import from_coco
from ._common import Converted
from ._csv import from_csv
from ._export import to_csv, to_images, to_jsonl, to_parquet
from ._folder import from_images
from ._jsonl import from_jsonl
from ._parquet import from_parquet
from ._voc import from_voc

__all__ = [
    "Converted",
    "from_coco",
    "from_csv",
    "from_images",
    "from_jsonl",
    "from_parquet",
    "from_voc",
    "to_csv",
    "to_images",
    "to_jsonl",
    "to_parquet",
]
