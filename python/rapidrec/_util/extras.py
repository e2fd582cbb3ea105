"""Optional dependencies."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {module}, which the '{extra}' extra installs: in rapidrec's folder, run "
            f'pip install ".[{extra}]"',
            name=module,
        ) from error
