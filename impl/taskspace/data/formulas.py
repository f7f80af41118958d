"""Keep users' text from becoming a formula in a spreadsheet."""

import re

_FORMULA_START = re.compile(r"(^|;[ \"]*)(?=[-=+@\t\r])")


def escape_formulas(text: str) -> str:
    """Insert an apostrophe wherever a cell could start a formula, also after a semicolon.

    >>> escape_formulas("=a;=b")
    "'=a;'=b"
    """
    return _FORMULA_START.sub(r"\1'", text)
