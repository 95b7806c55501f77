"""Keeping text from running as a formula when one of our tables is opened in a spreadsheet.

Such a cell gets an apostrophe in front, which is taken off again when we read it.
"""

import re

import pandas as pd

# A plain number with a sign is harmless. Text that has apostrophes already gets one more, so that none is lost.
FORMULA = r"'*[=+\-@\t\r](?!\d*\.?\d+$)"
MAY_HOLD_FORMULA = re.compile(r"\n['=+\-@\t\r]").search


def escaped(cells: pd.Series) -> pd.Series:
    if not MAY_HOLD_FORMULA("\n".join(["", *cells.tolist()])):
        return cells
    return cells.mask(cells.str.match(FORMULA), "'" + cells)


def unescaped(cells: pd.Series) -> pd.Series:
    if "'" not in "".join(cells.tolist()):
        return cells
    return cells.mask(cells.str.match(f"'{FORMULA}"), cells.str[1:])
