"""Registers the column classes as JAX pytrees, without importing JAX for those who do not use it."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import Any

from .array_list import ArrayList
from .nested import Masked, Ragged


def register_with_jax() -> None:
    """Registers them now if JAX is imported, and otherwise as soon as it is."""
    if sys.modules.get("jax") is not None:
        _register()
    else:
        sys.meta_path.insert(0, _JaxImportHook())


def _register() -> None:
    tree_util = importlib.import_module("jax.tree_util")
    # JAX rebuilds trees around tracers and placeholders, so this must bypass the constructors' checks.
    tree_util.register_pytree_node(
        Ragged,
        lambda column: ((column.values, column.row_splits), column._is_steps),
        lambda is_steps, children: Ragged._of(children[0], children[1], is_steps),
    )
    # `_keeps_key` is left out. It can differ between batches, and would then make `jit` compile again.
    tree_util.register_pytree_node(
        Masked,
        lambda column: ((column.values, column.present), None),
        lambda _, children: Masked._of(*children),
    )
    tree_util.register_pytree_node(
        ArrayList, lambda column: (list(column), None), lambda _, children: ArrayList(children)
    )


class _JaxImportHook:
    """A finder that lets the other finders locate JAX, and calls `_register` after JAX has been executed."""

    def __init__(self) -> None:
        self._is_active = True

    def find_spec(
        self, name: str, path: Any = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "jax" or not self._is_active:
            return None
        self._is_active = False
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_active = True
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                # Some loaders, such as that of a zip file, also execute other modules.
                if module.__name__ == "jax" and self._is_active:
                    self._is_active = False
                    _register()

            spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec
