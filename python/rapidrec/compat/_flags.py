"""TensorFlow 1's command-line flags and `app.run`, which many scripts that write records start with."""

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "t", "1", "false", "f", "0"):
        raise ValueError(text)
    return text.lower() in ("true", "t", "1")


class Flags:
    """The flags' values, as attributes. The command line is parsed on first use."""

    def __init__(self) -> None:
        self._parser = argparse.ArgumentParser(allow_abbrev=False)
        self._booleans: set[str] = set()
        self._required: list[str] = []
        self._arguments: list[str] | None = None

    def __call__(self, argv: Sequence[str]) -> list[str]:
        """Parses `argv`, and returns the arguments that are no flags."""
        self._arguments = list(argv)
        values, rest = self._parsed()
        if unknown := [each for each in rest if each.startswith("--") and each != "--"]:
            self._parser.error(f"unknown flag {unknown[0]}")
        for name in (name for name in self._required if vars(self).get(name, values[name]) is None):
            self._parser.error(f"--{name} is required")
        vars(self).update(
            {name: value for name, value in values.items() if value != self._parser.get_default(name)}
        )
        return [*argv[:1], *rest]

    def _parsed(self) -> tuple[dict[str, Any], list[str]]:
        spelled = {f"--{name}": f"--{name}=true" for name in self._booleans}
        spelled |= {f"--no{name}": f"--{name}=false" for name in self._booleans}
        arguments = (sys.argv if self._arguments is None else self._arguments)[1:]
        values, rest = self._parser.parse_known_args([spelled.get(each, each) for each in arguments])
        return vars(values), rest

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in (values := self._parsed()[0]):
            raise AttributeError(f"no flag is called {name!r}")
        return vars(self).setdefault(name, values[name])


FLAGS = Flags()


def _definer(parse: Callable[[str], Any], kind: str) -> Callable[..., None]:
    def define(
        name: str, default: Any, help: str | None = None, *_: Any, required: bool = False, **options: Any
    ) -> None:
        text = help and help.replace("%", "%%")
        FLAGS._parser.add_argument(
            f"--{name}", dest=name, type=parse, default=default, help=text, choices=options.get("choices")
        )
        FLAGS._booleans.update([name] * (parse is _boolean))
        FLAGS._required += [name] * required

    define.__doc__ = f"Defines a flag that takes {kind}."
    return define


DEFINE_string = _definer(str, "text")
DEFINE_integer = _definer(int, "a whole number")
DEFINE_float = _definer(float, "a number")
DEFINE_bool = DEFINE_boolean = _definer(_boolean, "true or false")
DEFINE_list = _definer(
    lambda text: [item.strip() for item in text.split(",")] if text else [], "a list with commas"
)


def DEFINE_enum(name: str, default: str | None, enum_values: Sequence[str], help: str | None = None) -> None:
    """Defines a flag that takes one of `enum_values`."""
    DEFINE_string(name, default, help, choices=enum_values)


def mark_flag_as_required(flag_name: str) -> None:
    """Makes `run` refuse a command line without this flag."""
    FLAGS._required.append(flag_name)


def mark_flags_as_required(flag_names: Sequence[str]) -> None:
    """`mark_flag_as_required` for each."""
    FLAGS._required += flag_names


def run(main: Callable[[list[str]], Any] | None = None, argv: Sequence[str] | None = None) -> NoReturn:
    """Parses the flags, calls `main` or the script's function of that name, and exits."""
    sys.exit((main or sys.modules["__main__"].main)(FLAGS(sys.argv if argv is None else argv)))
