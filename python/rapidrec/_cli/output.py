"""All output of the commands. It is escaped here, so that stored bytes cannot control the terminal."""

import os
import sys
from collections.abc import Sequence
from typing import Any, TextIO

from .._columns.text import as_json, printable

# The library's messages give advice for Python callers. These are the command-line equivalents.
_AS_COMMANDS = {
    "overwrite=True": "--overwrite",
    'with on_corrupt="skip" or `rapidrec repair`': "with `rapidrec repair`",
    "Use .records() to get them undecoded, or pass a schema.": "`rapidrec head` shows their bytes.",
    "Store it as text, or as Raw('uint64').": "Store it as text, with --type KEY=str.",
    "convert the values, or give a schema.": "choose one with --type.",
    "Leave it out with `columns`. A mix of numbers can be read as float64 through `overrides`.": (
        "Leave it out with --column. A mix of numbers can be read with --type KEY=float64."
    ),
}


def say(line: str = "", stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def say_json(value: Any) -> None:
    """JSON is UTF-8, whatever the locale."""
    sys.stdout.flush()
    sys.stdout.buffer.write(as_json(value).encode() + b"\n")


def say_problem(level: str, message: str) -> None:
    for python, command in _AS_COMMANDS.items():
        message = message.replace(python, command)
    say(f"rapidrec: {level}: {message}", sys.stderr)


def say_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [list(map(printable, row)) for row in rows]
    widths = [min(max(map(len, column)), 48) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def shows_progress() -> bool:
    return sys.stderr.isatty()


def short_path(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def byte_size(size: float) -> str:
    power = min((len(str(int(size))) - 1) // 3, 4)
    return f"{size / 1000**power:.{1 if power else 0}f} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def say_written(paths: Sequence[str], records: int) -> None:
    """It says nothing if the records went to standard output."""
    names = list(map(short_path, paths))
    shown = ", ".join(names) if len(names) <= 3 else f"{names[0]} ... {names[-1]} ({len(names)} files)"
    if names != ["-"]:
        say(f"Wrote {counted(records, 'record')} to {shown}")
