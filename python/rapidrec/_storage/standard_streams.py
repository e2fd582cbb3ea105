"""`-`, which names standard input or standard output."""

import os
import shutil
import sys
import tempfile
from typing import BinaryIO


def is_standard(name: object) -> bool:
    """A path object, or `./-`, names a file."""
    return isinstance(name, str) and name == "-"


def standard_output(is_text: bool = False) -> BinaryIO:
    if not is_text and sys.stdout.isatty():
        raise ValueError(
            "standard output is a terminal, and this format is binary. Redirect it, or name a file."
        )
    sys.stdout.flush()
    return sys.stdout.buffer


class StandardOutput:
    """A target and its staging in one. The file is sent when it is complete, so a failure sends nothing."""

    path, is_folder, folder = "-", False, ""

    def staging(self, overwrite: bool) -> "StandardOutput":
        standard_output()
        self.folder = tempfile.mkdtemp(prefix="rapidrec-")
        return self

    def commit(self, shards: int | None) -> list[str]:
        with open(os.path.join(self.folder, "0"), "rb") as file:
            shutil.copyfileobj(file, standard_output())
        sys.stdout.buffer.flush()
        self.discard()
        return [self.path]

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
