"""Modules whose errors say what to use instead of an unsupported TensorFlow name."""

import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, NoReturn

from .._util.errors import suggestion

_BY_NAME = {
    "Session InteractiveSession Graph GraphKeys placeholder get_default_graph reset_default_graph group "
    "TFRecordReader global_variables_initializer local_variables_initializer initialize_all_variables "
    "string_input_producer Coordinator start_queue_runners batch shuffle_batch make_initializable_iterator "
    "disable_eager_execution disable_v2_behavior Iterator MonitoredTrainingSession": (
        "There is no graph mode: iterate over tf.data.TFRecordDataset, and call .numpy() on its elements."
    ),
    "element_spec output_shapes output_types": "Look at the first element, which is next(iter(dataset)).",
    "layers models Model Sequential applications nn optimizers losses GradientTape Variable estimator": (
        "To train, see rapidrec.torch and rapidrec.keras, or use TensorFlow."
    ),
    "decode_bmp decode_gif": "Read those formats with rapidrec.Image.",
}


def unsupported_name(owner: str, name: str, supported: Iterable[str]) -> AttributeError:
    names = sorted(supported)
    advice = next(
        (text for known, text in _BY_NAME.items() if name in known.split()),
        "Results are NumPy arrays, so use NumPy on them, or use rapidrec's own interface."
        + suggestion(name, names, 0.8),
    )
    return AttributeError(f"rapidrec.compat has no {owner}.{name}. {advice} {owner} has: {', '.join(names)}.")


def namespace(owner: str, *bases: ModuleType, **members: Any) -> ModuleType:
    """A module that has `members`, and the other names of `bases`. It can be imported too."""
    module = ModuleType(__name__.rpartition(".")[0] + owner.removeprefix("tf"), f"`{owner}`.")
    members = {name: getattr(base, name) for base in bases for name in base.__all__} | members
    vars(module).update(members, __all__=sorted(members), __getattr__=module_getattr(owner, list(members)))
    sys.modules[module.__name__] = module
    return module


def named(module: ModuleType, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


def module_getattr(owner: str, supported: list[str]) -> Callable[[str], NoReturn]:
    """A module `__getattr__` that raises `unsupported_name` for every unknown name."""

    def refuse(name: str) -> NoReturn:
        raise unsupported_name(owner, name, supported)

    return refuse
