"""`tf.data`."""

from . import _experimental
from ._advice import module_getattr as _module_getattr
from ._advice import named as _named
from ._advice import namespace as _namespace
from ._dataset import AUTOTUNE, INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Dataset
from ._experimental import Options, make_one_shot_iterator
from ._sources import TextLineDataset, TFRecordDataset

experimental = _namespace(
    "tf.data.experimental",
    AUTOTUNE=AUTOTUNE,
    INFINITE_CARDINALITY=INFINITE_CARDINALITY,
    UNKNOWN_CARDINALITY=UNKNOWN_CARDINALITY,
    TFRecordWriter=_experimental.DatasetWriter,
    sample_from_datasets=Dataset.sample_from_datasets,
    **_named(
        _experimental, "AutoShardPolicy cardinality dense_to_ragged_batch enumerate_dataset ignore_errors"
    ),
    **_named(_experimental, "map_and_batch parallel_interleave shuffle_and_repeat unbatch"),
)

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "Dataset",
    "Options",
    "TFRecordDataset",
    "TextLineDataset",
    "experimental",
    "make_one_shot_iterator",
]  # fmt: skip
__getattr__ = _module_getattr("tf.data", __all__)
