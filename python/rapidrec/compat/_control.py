"""Functions, conditions and scopes. Everything runs eagerly, so most of these only call their argument."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ._capture import original_of
from ._operations import convert_to_tensor
from ._structures import as_numpy, as_tensors, slices_of, stacked, zip_structures
from ._tensor import DType, Shape, as_dtype


@dataclass
class TensorSpec:
    """A shape and a dtype, for `Dataset.from_generator`."""

    shape: Any
    dtype: Any = DType.float32
    name: str | None = None


def tensor_shape(dims: Any) -> Shape | None:
    """The sizes as a tuple that has `as_list`. An unknown rank is None."""
    if dims is None:
        return None
    return Shape(
        None if size is None else int(size) for size in (dims if hasattr(dims, "__iter__") else [dims])
    )


def function(func: Callable[..., Any] | None = None, *_: Any, **__: Any) -> Any:
    """A decorator that leaves the function as it is."""
    return func or (lambda func: func)


def py_function(
    func: Callable[..., Any] | None = None,
    inp: Sequence[Any] | None = None,
    Tout: Any = None,
    name: str | None = None,
) -> Any:
    """Calls `func` with tensors, and converts what it returns to `Tout`. Without `inp`, it is a decorator."""
    if func is None or inp is None:
        return _decorator(py_function, func, Tout)
    return _called(func, list(map(convert_to_tensor, inp)), Tout)


def numpy_function(
    func: Callable[..., Any] | None = None,
    inp: Sequence[Any] | None = None,
    Tout: Any = None,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """As `py_function`, but `func` gets NumPy values."""
    if func is None or inp is None:
        return _decorator(numpy_function, func, Tout)
    return _called(func, [as_numpy(convert_to_tensor(each)) for each in inp], Tout)


def _decorator(call: Callable[..., Any], func: Callable[..., Any] | None, types: Any) -> Any:
    def decorate(func: Callable[..., Any]) -> Any:
        return functools.wraps(func)(lambda *arguments: call(func, arguments, types))

    return decorate(func) if func else decorate


def _called(func: Callable[..., Any], arguments: list[Any], types: Any) -> Any:
    try:
        result = original_of(func)(*arguments)
    except Exception as error:
        # `ignore_errors` passes over these, but not over a mistake in the script's other code.
        error.__dict__["_is_from_py_function"] = True
        raise
    if not isinstance(types, list | tuple):
        is_wrapped = isinstance(result, tuple) and len(result) == 1
        return None if types is None else _typed(result[0] if is_wrapped else result, types)
    results = [] if not types else list(result) if isinstance(result, list | tuple) else [result]
    if len(results) != len(types):
        raise ValueError(f"the function returned {len(results)} values, but Tout has {len(types)} types")
    return list(map(_typed, results, types))


def _typed(value: Any, dtype: Any) -> Any:
    return convert_to_tensor(value, as_dtype(dtype.dtype if isinstance(dtype, TensorSpec) else dtype))


def cond(pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], name: str | None = None) -> Any:
    """Calls `true_fn` or `false_fn`."""
    result = true_fn() if pred else false_fn()
    if not isinstance(result, list):
        return as_tensors(result)
    return as_tensors(result[0]) if len(result) == 1 else list(as_tensors(result))


def map_fn(fn: Callable[[Any], Any], elems: Any, dtype: Any = None, **_: Any) -> Any:
    """Applies `fn` to each row of `elems`, and stacks the results."""
    rows = [as_tensors(fn(row)) for row in slices_of(as_tensors(elems))]
    return zip_structures(stacked, rows) if rows else elems


def scope(*_: Any, **__: Any) -> contextlib.nullcontext[None]:
    """A context that does nothing, because there is no graph and one device."""
    return contextlib.nullcontext()


def no_effect(*_: Any, **__: Any) -> None:
    """Does nothing, because everything runs eagerly."""


def list_devices(device_type: str | None = None) -> list[str]:
    """The CPU, and no GPU or TPU."""
    return ["CPU:0"] if device_type in (None, "CPU") else []


def executing_eagerly() -> bool:
    """True."""
    return True
