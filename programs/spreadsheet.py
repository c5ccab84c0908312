"""Users' text in the CSV files that we write."""

from __future__ import annotations

import re

NUMBER_OR_SIGN = re.compile(r"[-+](\d*\.?\d+([eE][-+]?\d+)?)?")


def inert(text: str) -> str:
    """Text that a spreadsheet will not take for a formula. Labels such as -1 and + are left as they are."""
    risky = text.startswith(tuple("=+-@\t\r")) and not NUMBER_OR_SIGN.fullmatch(text)
    return "'" * risky + text
