"""`tf.train`."""

from typing import Any as _Any

import numpy as _np

from .._schema.messages import (
    BytesList,
    Example,
    Feature,
    FeatureList,
    FeatureLists,
    Features,
    FloatList,
    Int64List,
    SequenceExample,
)
from ._advice import module_getattr as _module_getattr

_construct = Int64List.__init__


def _construct_from_booleans(self: _Any, **fields: _Any) -> None:
    """TensorFlow's tutorial puts booleans into an Int64List, which protobuf refuses since version 7."""
    if hasattr(value := fields.get("value"), "__next__"):
        fields["value"] = value = list(value)  # type: ignore[arg-type]
    try:
        _construct(self, **fields)
    except TypeError:
        if not isinstance(value, list | tuple | _np.ndarray):
            raise
        self.Clear()
        _construct(
            self,
            **fields
            | {"value": [int(each) if isinstance(each, bool | _np.bool_) else each for each in value]},
        )


Int64List.__init__ = _construct_from_booleans

__all__ = [
    "BytesList",
    "Example",
    "Feature",
    "FeatureList",
    "FeatureLists",
    "Features",
    "FloatList",
    "Int64List",
    "SequenceExample",
]
__getattr__ = _module_getattr("tf.train", __all__)
