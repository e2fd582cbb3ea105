"""Errors that say what to use instead of an unsupported TensorFlow name."""

from collections.abc import Callable, Iterable
from typing import NoReturn

from .._util.errors import suggestion

_BY_NAME = {
    "Session InteractiveSession Graph GraphKeys placeholder compat get_default_graph TFRecordReader "
    "global_variables_initializer local_variables_initializer string_input_producer Coordinator "
    "start_queue_runners shuffle_batch make_one_shot_iterator make_initializable_iterator": (
        "There is no graph mode: iterate over tf.data.TFRecordDataset, and call .numpy() on its elements."
    ),
    "function py_function numpy_function enable_eager_execution executing_eagerly": (
        "Everything runs eagerly, as plain Python: call the function directly."
    ),
    "python_io FixedLenFeature VarLenFeature FixedLenSequenceFeature parse_example parse_single_example "
    "decode_raw read_file gfile": "Use its TensorFlow 2 name, under tf.io.",
    "tf_record_iterator": "Use rapidrec.Dataset(path).records().",
    "errors": "Catch rapidrec.CorruptRecordError, rapidrec.SchemaError or FileNotFoundError.",
    "Tensor": "Use type(tf.constant(0)), or numpy.ndarray.",
    "convert_to_tensor": "Use tf.constant.",
    "experimental": "AUTOTUNE is tf.data.AUTOTUNE. For ignore_errors, see rapidrec.Dataset's on_corrupt.",
    "Dataset from_tensor_slices": "Write arrays with rapidrec.write, and read files with TFRecordDataset.",
    "list_files interleave": "Use tf.data.TFRecordDataset(tf.io.gfile.glob(pattern), num_parallel_reads=n).",
    "cache with_options": "Leave it out: the operating system caches the files.",
    "padded_batch": "Batch first and then parse with FixedLenSequenceFeature, which pads.",
    "keras nn optimizers losses GradientTape Variable": "To train, see rapidrec.torch, or use TensorFlow.",
    "GFile exists makedirs mkdir listdir remove isdir": "Use Python's own open, os and pathlib.",
    "encode_jpeg encode_png": "Write arrays with a rapidrec.Image spec, or encode them with Pillow.",
    "strings": "A string's .numpy() is bytes: use the methods of Python's bytes.",
}


def unsupported_name(owner: str, name: str, supported: Iterable[str]) -> AttributeError:
    names = sorted(supported)
    advice = next(
        (text for known, text in _BY_NAME.items() if name in known.split()),
        "Results are NumPy arrays, so use NumPy on them, or use rapidrec's own interface."
        + suggestion(name, names, 0.8),
    )
    return AttributeError(f"rapidrec.compat has no {owner}.{name}. {advice} {owner} has: {', '.join(names)}.")


def module_getattr(owner: str, supported: list[str]) -> Callable[[str], NoReturn]:
    """A module `__getattr__` that raises `unsupported_name` for every unknown name."""

    def refuse(name: str) -> NoReturn:
        raise unsupported_name(owner, name, supported)

    return refuse
