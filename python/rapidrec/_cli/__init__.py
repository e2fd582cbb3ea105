"""The `rapidrec` command."""

import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from .._util.errors import Error
from .arguments import parser
from .output import say_problem

DONE, BAD_DATA, BAD_USAGE, INTERRUPTED = 0, 1, 2, 130
_USAGE_ERRORS = (
    ValueError,
    ImportError,
    FileExistsError,
    FileNotFoundError,
    IsADirectoryError,
    NotADirectoryError,
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command, and returns the exit status."""
    options = parser().parse_args(arguments)
    module, _, function = options.run.partition(":")
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = _show_warning
        try:
            is_bad = getattr(importlib.import_module(f".{module}", __name__), function)(options)
            sys.stdout.flush()
        except BrokenPipeError:
            # Python would report the broken pipe again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return getattr(options, "if_cut_off", DONE)
        except KeyboardInterrupt:
            return INTERRUPTED
        except (Error, OSError, ValueError, ImportError, MemoryError, EOFError) as error:
            say_problem("error", _message(error))
            is_usage = isinstance(error, _USAGE_ERRORS) and not isinstance(error, Error)
            return BAD_USAGE if is_usage else getattr(options, "failure", BAD_DATA)
    return BAD_DATA if is_bad else DONE


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or type(error).__name__


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say_problem("warning", str(message))
