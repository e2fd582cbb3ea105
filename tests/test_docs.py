"""The code in the docs and the examples runs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import rapidrec as rr

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


@pytest.mark.parametrize("name", [name for name, text in PAGES.items() if "```python" in text])
@pytest.mark.slow
def test_code_in_a_page(name, tmp_path):
    """Each page has its own process, because trainers keep global state. A warning at its own lines fails."""
    code = "\n".join(re.findall(r"```python\n(.*?)```", PAGES[name], re.DOTALL))
    command = [sys.executable, "-W", "error::UserWarning:__main__", "-c", code]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"JAX_PLATFORMS": "cpu"}, check=True, timeout=300)


@pytest.mark.parametrize("name", [name for name, text in PAGES.items() if "```console" in text])
@pytest.mark.slow
def test_commands_in_a_page(name, tmp_path):
    environment = os.environ | {"PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]}
    for block in re.findall(r"```console\n(.*?)```", PAGES[name], re.DOTALL):
        for command, printed in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", block):
            assert (
                subprocess.check_output(command, shell=True, cwd=tmp_path, env=environment, text=True)
                == printed
            )


def test_every_public_name_is_documented():
    assert [name for name in rr.__all__ if not re.search(rf"[`.]{name}\b", "".join(PAGES.values()))] == []


@pytest.mark.slow
def test_the_demo():
    printed = subprocess.check_output([sys.executable, ROOT / "examples/demo.py"], text=True)
    assert "'features': Fixed('float32', shape=(32,))" in printed and "records/s" in printed


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("class_folders", "accuracy 100%"),
        ("csv_round_trip", "2,Tom,,False"),
        ("bounding_boxes", "scene-1.png: ball at (40, 30, 100, 90)"),
        ("segmentation", "Drew (6, 3, 160, 160) with the classes [0 1 2]"),
        ("tensorboard_log", "4         1.00  0.0625"),
        ("jpeg_batches", "(4, 48, 64, 3) [0, 1, 0, 1] (4, 1, 2)"),
        ("defaults_and_raw", "[0.5, 1.0] [b'first', b'unknown'] (2, 2, 3)"),
        ("unknown_file", "'tags': Nullable(VarLen('bytes'))"),
    ],
)
@pytest.mark.slow
def test_a_worked_example(name, expected, tmp_path):
    assert expected in subprocess.check_output(
        [sys.executable, ROOT / f"examples/{name}.py"], text=True, cwd=tmp_path
    )
