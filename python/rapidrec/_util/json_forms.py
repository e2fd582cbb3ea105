"""Checks that parsed JSON has the structure that its reader relies on."""

import re
from typing import Any


def has_form(value: Any, form: Any) -> bool:
    """`int` stands for an unsigned 64-bit number, another type for its instances, and a constant for itself.

    `[a]` is a list of any length, `(a, b)` is a list of those two, and `{a, b}` is either. A dict has exactly
    its keys, and `{str: a}` has any. A regular expression stands for the strings that it matches.
    """
    if form is int:
        return type(value) is int and 0 <= value < 2**64
    if isinstance(form, type):
        return isinstance(value, form)
    if isinstance(form, set):
        return any(has_form(value, each) for each in form)
    if isinstance(form, dict):
        if not isinstance(value, dict):
            return False
        forms = dict.fromkeys(value, form[str]) if str in form else form
        return value.keys() == forms.keys() and all(has_form(value[key], forms[key]) for key in forms)
    if isinstance(form, list | tuple):
        if not isinstance(value, list):
            return False
        items = form * len(value) if isinstance(form, list) else form
        return len(items) == len(value) and all(map(has_form, value, items))
    if isinstance(form, re.Pattern):
        return isinstance(value, str) and bool(form.fullmatch(value))
    return bool(value == form)
