"""Gives a function the values that its variables had when it was passed to `map`.

TensorFlow traces a function at once, so a later change of a global or enclosing variable has no effect on it.
Here the function is called later, for each element, so it is copied with those variables as they are now.
"""

import builtins
import dis
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .._util.errors import warn

_SCALARS = (int, float, complex, str, bytes, tuple, type(None))
_ORIGINAL = "_rapidrec_original"


class _Names(NamedTuple):
    """What some code, and the code nested in it, refers to."""

    read_globals: frozenset[str]
    assigns_globals: bool
    assigned_cells: frozenset[str]
    members: frozenset[str]
    """The attribute names and the string constants, which may be keys."""


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


@functools.lru_cache(1024)
def _names_of(code: types.CodeType) -> _Names:
    instructions = list(_instructions(code))

    def named(*operations: str) -> frozenset[str]:
        return frozenset(
            each.argval for each in instructions if each.opname in operations and isinstance(each.argval, str)
        )

    return _Names(
        named("LOAD_GLOBAL", "LOAD_NAME"),
        bool(named("STORE_GLOBAL", "DELETE_GLOBAL")),
        named("STORE_DEREF", "DELETE_DEREF"),
        named("LOAD_ATTR", "LOAD_CONST") - named("STORE_ATTR"),
    )


class _Globals(dict[str, Any]):
    """For a function that uses a name which is not defined yet."""

    live: dict[str, Any]

    def __missing__(self, name: str) -> Any:
        return self.live[name]


class Capture:
    """`function` is the copy. Members of objects and dicts are not copied, so a change is reported."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._copies: dict[Any, Any] = {}
        self._members: list[tuple[dict[str, Any], str, Any]] = []
        self._function = self._copied(function, None)

    @property
    def function(self) -> Callable[..., Any]:
        """Ask for it when a pass begins."""
        members, self._members = self._members, []
        for holder, name, value in members:
            if (now := holder.get(name)) is not value and not (
                type(now) is type(value) and repr(now) == repr(value)
            ):
                warn(
                    f"{name!r} was {value!r} when a function that uses it was passed to the dataset, and "
                    f"is {now!r} "
                    "now. TensorFlow would use the old value, but this uses the new one. Assign the "
                    "value to a "
                    "variable, and use that in the function."
                )
        return self._function  # type: ignore[no-any-return]

    def _copied(self, value: Any, module: dict[str, Any] | None) -> Any:
        """`module` has the globals of the caller. Only functions of that module are followed."""
        if type(value) is functools.partial:
            return functools.partial(self._copied(value.func, module), *value.args, **value.keywords)
        if isinstance(value, types.MethodType) and isinstance(value.__func__, types.FunctionType):
            self._watch(value.__self__, _names_of(value.__func__.__code__))
            return types.MethodType(self._copied(value.__func__, module), value.__self__)
        if not isinstance(value, types.FunctionType) or hasattr(value, _ORIGINAL):
            return value
        if (module is not None and value.__globals__ is not module) or str(value.__module__).startswith(
            "rapidrec."
        ):
            return value
        return self._copies.get(value) or self._copy_of(value)

    def _copy_of(self, function: types.FunctionType) -> types.FunctionType:
        code, live, names = function.__code__, function.__globals__, _names_of(function.__code__)
        # A function that assigns a variable wants the others to see that, so it keeps the real one.
        if names.assigns_globals:
            namespace = live
        elif all(name in live or hasattr(builtins, name) for name in names.read_globals):
            namespace = dict(live)
        else:
            (namespace := _Globals(live)).live = live
        originals = function.__closure__ or ()
        cells = [
            cell if name in names.assigned_cells or _is_empty(cell) else types.CellType(cell.cell_contents)
            for name, cell in zip(code.co_freevars, originals, strict=True)
        ]
        copy = self._copies[function] = types.FunctionType(
            code, namespace, None, function.__defaults__, tuple(cells)
        )
        copy.__kwdefaults__, copy.__dict__ = (
            function.__kwdefaults__,
            function.__dict__ | {_ORIGINAL: function},
        )
        for name in names.read_globals & live.keys() if namespace is not live else ():
            namespace[name] = self._copied(live[name], live)
            self._watch(live[name], names)
        for cell, original in zip(cells, originals, strict=True):
            if cell is not original:
                self._watch(cell.cell_contents, names)
                cell.cell_contents = self._copied(cell.cell_contents, live)
        return copy

    def _watch(self, holder: Any, names: _Names) -> None:
        members = holder if isinstance(holder, dict) else getattr(holder, "__dict__", None)
        for name in names.members if members and not isinstance(holder, types.FunctionType) else ():
            if members and name in members and isinstance(members[name], _SCALARS):
                self._members.append((members, name, members[name]))


def _is_empty(cell: types.CellType) -> bool:
    return cell == types.CellType()


def original_of(function: Callable[..., Any]) -> Callable[..., Any]:
    """TensorFlow does not trace the function of a `py_function`, so that one sees the present values."""
    return getattr(function, _ORIGINAL, function)
