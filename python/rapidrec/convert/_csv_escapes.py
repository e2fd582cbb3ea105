"""The apostrophe that marks a CSV cell as text, for spreadsheets and for `from_csv`.

The patterns are in the syntax that Python and Arrow share.
"""

import re

# In a numeric column these mean a missing value. In a text column they stay text.
MISSING_WORDS = ["", "na", "n/a", "#n/a", "null", "none", "nil", "?", "-", "\\n"]
BASE64_START = '{"$base64": "'

# A spreadsheet runs a cell that starts like this as a formula.
_FORMULA = (
    "[\t-\r\x1c- "
    "\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]*[-=+@\uff0d\uff1d\uff0b\uff20]|[\t\r]"
)
_NUMBER = (
    "\u2212?(([0-9]+|[0-9]{1,3}([, '\u00a0\u202f\u2019][0-9]{3})+)([.,][0-9]*)?|[.,][0-9]+)(e[-+]?[0-9]+)?"
)
_WORDS = "|".join(map(re.escape, ["true", "false", "nan", "inf", "infinity", *MISSING_WORDS[1:]]))
_VALUE = rf"(?i:\s*({_NUMBER}|{_WORDS})\s*|\[(?s:.*)\])$"

# Text that gets an apostrophe in any column. Text that already looks marked gets another.
ALWAYS_MARKED = f"'*({_FORMULA}|{re.escape(BASE64_START)})"
# Text that gets one if its column would otherwise be read as numbers, booleans or lists.
LOOKS_LIKE_VALUE = f"'*{_VALUE}"
# Digits that `from_csv` keeps as text by itself.
LOOKS_LIKE_ID = "0[0-9]|[0-9]{20}"


def unmarked(text: str) -> str:
    return text[1:] if re.match(f"'{ALWAYS_MARKED}", text) else text
