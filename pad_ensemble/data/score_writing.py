"""Writing the table of scores that `ScoreReader` takes."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from pydantic_core import to_json

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.wording import option
from pad_ensemble.data.formulas import escaped
from pad_ensemble.data.headers import column_key
from pad_ensemble.data.score_tables import NOT_MEMBERS
from pad_ensemble.data.tables import first_line

ROWS_PER_CHUNK = 20_000


def header_line(facts: list[str], members: list[str]) -> str:
    """The first line of that CSV."""
    if clashing := [name for name in members if column_key(name) in NOT_MEMBERS]:
        raise PadError(
            f"A member named {first_few(clashing)} would be read as another column. Use {option('members')}."
        )
    return ",".join(_quoted(pd.Series([*facts, *members], dtype=str))) + "\n"


def starts_with(file: Path, line: str) -> bool:
    try:
        return first_line(file) == (0, line.strip())
    except PadError:
        return False


def table_rows(samples: pd.DataFrame, scores: Floats) -> Iterator[str]:
    """The rest of that CSV, piece by piece, with every bit of every score."""
    facts = [_quoted(cells) for _, cells in samples.items()]
    for start in range(0, len(samples), ROWS_PER_CHUNK):
        rows = slice(start, start + ROWS_PER_CHUNK)
        digits = [_in_full(row) for row in scores[rows].tolist()]
        yield "\n".join(map(",".join, zip(*(cells[rows] for cells in facts), digits, strict=True))) + "\n"


def _in_full(scores: list[float]) -> str:
    """The shortest digits that read back exactly, with commas between. JSON's encoder is far faster than repr."""
    return to_json(scores).decode().strip("[]")


def _quoted(cells: pd.Series) -> list[str]:
    needs_quotes = re.compile('[",\r\n]').search
    return ['"' + cell.replace('"', '""') + '"' if needs_quotes(cell) else cell for cell in escaped(cells).tolist()]
