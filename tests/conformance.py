"""TensorFlow 2.21's recorded answers."""

import json

import numpy as np

from support import DATA

CASES = {case["name"]: case for case in json.loads((DATA / "conformance.json").read_text())["cases"]}


def named(*ops):
    return [name for name, case in CASES.items() if case["op"] in ops]


def flat(values):
    array = np.asarray(values)
    if array.dtype == object:
        return [value.hex() for value in array.flat]
    if array.dtype.kind in "fcV":
        return array.ravel().view(f"u{array.itemsize // (1 + (array.dtype.kind == 'c'))}").tolist()
    return array.ravel().tolist()
