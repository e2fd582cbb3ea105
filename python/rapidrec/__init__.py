"""Fast, safe TFRecord reading and writing, without TensorFlow."""

from . import _native
from ._columns import BytesArray, Masked, Ragged
from ._dataset import Dataset, infer_schema
from ._errors import CorruptRecordError, Error, SchemaError
from ._loader import Loader
from ._parse import parse
from ._specs import Fixed, Nullable, Steps, VarLen

__version__: str = _native.VERSION

__all__ = [
    "BytesArray",
    "CorruptRecordError",
    "Dataset",
    "Error",
    "Fixed",
    "Loader",
    "Masked",
    "Nullable",
    "Ragged",
    "SchemaError",
    "Steps",
    "VarLen",
    "infer_schema",
    "parse",
]

# Pickles and tracebacks then use the public names, which stay the same between releases.
for _name in __all__:
    globals()[_name].__module__ = __name__
