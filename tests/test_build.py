"""The checks that guard a build and its API reference."""

import importlib.util
import runpy
import types

import pytest

import rapidrec as rr
from support import ROOT


def test_a_build_without_optimisation_warns_on_import(monkeypatch):
    monkeypatch.setattr(rr._native, "OPT_LEVEL", "0")
    monkeypatch.setattr("rapidrec._columns.pytrees.register_with_jax", lambda: None)
    spec = importlib.util.spec_from_file_location("rapidrec", rr.__file__)
    with pytest.warns(RuntimeWarning, match="without optimisation"):
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def test_a_public_name_without_a_docstring_is_found():
    class Documented:
        """Has one method without a docstring."""

        __module__ = "rapidrec"

        def bare(self):
            pass

        def _private(self):
            pass

    module = types.ModuleType("module", "A docstring.")
    vars(module).update(__all__=["Documented", "bare"], Documented=Documented, bare=lambda: None)
    undocumented = runpy.run_path(ROOT / "docs/reference.py")["undocumented"]
    assert list(undocumented("module", module)) == ["module.Documented.bare", "module.bare"]
