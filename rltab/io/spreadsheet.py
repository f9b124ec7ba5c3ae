"""Cells that a spreadsheet neither runs nor changes."""

import math
import re
from typing import Any

_OPERATOR = "[-=+@＝＋－＠]"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_UNSAFE = re.compile(rf"(?i){_OPERATOR}|['#$€£\s]|[.,]?\d|\([\d.]+\)$|(true|false)$|{_MONTH}\W*\d")
LONG_NUMBER = 10**11  # from here on a spreadsheet shows, and then saves, 1E+11

# A spreadsheet that expects semicolons or tabs ignores quotes in mid-line. It starts a new cell
# at each of those and at each line break, even inside one of our cells.
_BREAK, _FORMULA = "[;；\t\r\n]", f"[ \"']*{_OPERATOR}"
INNER_FORMULA = re.compile(f"({_BREAK})({_FORMULA})")
INNER_MARK = f"({_BREAK})'({_FORMULA})"  # replacing it with its two groups undoes `safe_cell`
# What is plainly a formula: it starts with =, or with another operator and then calls something.
# So -5, +44 20 and @name, which a user's own cells may hold, are not.
RUNS = f'(^|{_BREAK})([ "]*(?:[=＝]|{_OPERATOR}[^;；\t\r\n]*(?:[A-Za-z]\\w*\\(|[|]|!\\S)))'


def safe_cell(value: Any) -> Any:
    """Put an apostrophe, the mark of text, before what a spreadsheet would not leave alone."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"'{value}" if math.isinf(value) else value
    if value is None or (isinstance(value, int) and abs(value) < LONG_NUMBER):
        return value
    text = INNER_FORMULA.sub(r"\1'\2", str(value))
    return f"'{text}" if _UNSAFE.match(text) else text
