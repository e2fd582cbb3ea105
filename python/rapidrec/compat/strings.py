"""`tf.strings`."""

from ._advice import module_getattr as _module_getattr
from ._text import join, length, lower, regex_replace, split, strip, to_number

__all__ = [
    "join", "length", "lower", "regex_replace", "split", "strip", "to_number",
]  # fmt: skip
__getattr__ = _module_getattr("tf.strings", __all__)
