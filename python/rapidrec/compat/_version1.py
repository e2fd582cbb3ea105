"""The spellings of TensorFlow 1. Those that TensorFlow 2 does not use for something else are in `tf` too."""

import logging as _logging
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from . import _augmentation, _control, _experimental, _flags, _gfile, _math, _random, _text, data, image, io
from ._advice import named, namespace
from ._operations import cast, to_dense
from ._shapes import where
from ._tensor import DType, Tensor, tensor

_LOGGER = _logging.getLogger("tensorflow")
_GFILE_NAMES = {
    "Copy": "copy", "DeleteRecursively": "rmtree", "Exists": "exists", "FastGFile": "GFile", "GFile": "GFile",
    "Glob": "glob", "IsDirectory": "isdir", "ListDirectory": "listdir", "MakeDirs": "makedirs",
    "MkDir": "mkdir", "Open": "GFile", "Remove": "remove", "Rename": "rename", "Stat": "stat", "Walk": "walk",
}  # fmt: skip


def _caster(dtype: DType) -> Callable[..., Any]:
    def to_dtype(x: Any, name: str | None = None) -> Any:
        return cast(x, dtype)

    to_dtype.__doc__ = f"`cast` to {dtype!r}."
    return to_dtype


def _set_verbosity(v: int | str) -> None:
    """Sets the least level of the messages that are shown."""
    _LOGGER.setLevel(v)
    if not _LOGGER.hasHandlers():
        _LOGGER.addHandler(_logging.StreamHandler())


def _where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """As `tf.where`, except that a vector of conditions chooses whole rows."""
    chosen = np.asarray(tensor(condition))
    if x is not None and chosen.ndim == 1:
        chosen = chosen.reshape(-1, *[1] * (tensor(x).ndim - 1))
    return where(chosen, x, y)


def _div(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Divides, and rounds down if the tensors are integers."""
    return (_math.floordiv if tensor(x).dtype.kind in "iu" else _math.divide)(x, y)


def _names() -> dict[str, Any]:
    definers = "DEFINE_bool DEFINE_boolean DEFINE_enum DEFINE_float DEFINE_integer DEFINE_list DEFINE_string"
    flags = namespace(
        "tf.flags", **named(_flags, f"FLAGS {definers} mark_flag_as_required mark_flags_as_required")
    )
    methods = {name: getattr(_LOGGER, name) for name in ("debug", "info", "warning", "error")}
    levels = named(_logging, "DEBUG INFO WARN ERROR FATAL")
    contrib_data = namespace(
        "tf.contrib.data",
        data.experimental,
        **named(data, "Dataset TFRecordDataset TextLineDataset"),
        **named(_experimental, "batch_and_drop_remainder"),
    )
    return {
        **named(
            io, "FixedLenFeature FixedLenSequenceFeature SparseFeature VarLenFeature decode_csv decode_raw"
        ),
        **named(io, "parse_example parse_single_example parse_single_sequence_example parse_tensor"),
        **named(io, "matching_files read_file serialize_tensor write_file"),
        **named(_math, "ceil count_nonzero floordiv floormod is_finite is_inf is_nan log log1p mod rsqrt"),
        "app": namespace("tf.app", flags=flags, run=_flags.run),
        "contrib": namespace("tf.contrib", data=contrib_data),
        "div": _div,
        "enable_eager_execution": _control.no_effect,
        "enable_v2_behavior": _control.no_effect,
        "flags": flags,
        "gfile": namespace("tf.gfile", **{old: getattr(_gfile, new) for old, new in _GFILE_NAMES.items()}),
        "logging": namespace(
            "tf.logging", set_verbosity=_set_verbosity, warn=_LOGGER.warning, **methods, **levels
        ),
        "py_func": _control.numpy_function,
        "python_io": namespace(
            "tf.python_io",
            **named(io, "TFRecordCompressionType TFRecordOptions TFRecordWriter tf_record_iterator"),
        ),
        "random_crop": _augmentation.random_crop,
        "random_normal": _random.normal,
        "random_shuffle": _random.shuffle,
        "random_uniform": _random.uniform,
        "set_random_seed": _random.set_seed,
        "sparse_tensor_to_dense": to_dense,
        "string_to_number": _text.to_number,
        "to_double": _caster(DType.float64),
        "to_float": _caster(DType.float32),
        "to_int32": _caster(DType.int32),
        "to_int64": _caster(DType.int64),
    }


NAMES = _names()


def version_1(top: ModuleType) -> ModuleType:
    """`tf.compat.v1`, in which a few names of `top` have other meanings."""
    return namespace(
        "tf.v1", top, image=namespace("tf.v1.image", image, resize=image.resize_images), where=_where
    )
