"""Lines of separated cells, with or without a header."""

import csv
import io
from collections.abc import Iterable
from typing import Any

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.wording import option
from pad_ensemble.submissions._format import Format, Row


def to_text(rows: list[Row], form: Format) -> str:
    lines: list[Row] = [list(form.header), *rows] if form.header else rows
    if form.separator == " ":
        return _space_separated(lines)
    text = io.StringIO()
    csv.writer(text, delimiter=form.separator, lineterminator="\n").writerows(lines)
    return text.getvalue()


def to_rows(text: str, form: Format) -> list[Row]:
    lines: Iterable[list[Any]] = (
        map(str.split, text.splitlines())
        if form.separator == " "
        else csv.reader(io.StringIO(text, newline=""), delimiter=form.separator)
    )
    rows, score = list(lines)[1 if form.header else 0 :], form.columns.index("score")
    for row in rows:
        row[score] = float(row[score])
    return rows


def _space_separated(lines: list[Row]) -> str:
    """Scorers split such lines at every space and know no quotes."""
    if broken := [cell for line in lines for cell in line if isinstance(cell, str) and cell.split() != [cell]]:
        raise PadError(
            f"This format separates cells by spaces, so none may be empty or hold one: {first_few(map(repr, broken))}. "
            f"Rename them, or use {option('format', 'csv')}."
        )
    return "".join(" ".join(map(str, line)) + "\n" for line in lines)
