"""Results on stdout: aligned tables for people, or JSON for programs."""

import json
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import typer

from pad_ensemble.core.progress import percent

GAP = "  "
# A column of text wraps rather than move to a table of its own, if it keeps this width.
NARROWEST_WRAPPED = 24


def show[Result](result: Result, as_json: bool, lines: Callable[[Result], Iterable[str]]) -> None:
    if as_json:
        typer.echo(as_json_text(result, indent=2))
    else:
        typer.echo("\n".join(lines(result)))


def as_json_text(result: object, indent: int | None = None) -> str:
    """In ASCII, since a file's name need not be valid text."""
    from pydantic_core import to_jsonable_python

    return json.dumps(to_jsonable_python(result, inf_nan_mode="null", fallback=_as_records), indent=indent)


def _as_records(frame: Any) -> object:
    return frame.to_dict("records")


def with_interval(rate: float | None, interval: tuple[float, float] | None) -> str:
    return percent(rate) + ("" if interval is None else f" [{100 * interval[0]:.2f}-{100 * interval[1]:.2f}]")


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """A column that is empty in every row is left out. In a terminal the rest fit; through a pipe a row is one line."""
    cells = [[f"{cell:,}" if type(cell) is int else str(cell) for cell in row] for row in rows]
    columns = [column for column in zip(header, *cells, strict=True) if any(column[1:]) or not cells]
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    lines = [line for block in _side_by_side(columns, width) for line in ["", *_lines(block, width)]]
    return lines[1:]


def _side_by_side(columns: Sequence[Sequence[str]], width: int) -> Iterator[list[Sequence[str]]]:
    """Columns that do not fit follow in further tables, each with the first column again."""
    first, *others = columns
    block = [first]
    for column in others:
        is_text = any(cell.count(" ") > 2 for cell in column[1:])
        needed = min(_width_of(column), NARROWEST_WRAPPED) if is_text else _width_of(column)
        if len(block) > 1 and sum(_width_of(each) + len(GAP) for each in block) + needed > width:
            yield block
            block = [first]
        block.append(column)
    yield block


def _lines(columns: Sequence[Sequence[str]], width: int) -> Iterator[str]:
    """The last column wraps."""
    widths = list(map(_width_of, columns))
    room = max(width - sum(widths[:-1]) - len(GAP) * len(widths[:-1]), NARROWEST_WRAPPED)
    for *cells, last in zip(*columns, strict=True):
        parts = textwrap.wrap(last, room, break_on_hyphens=False) if len(last) > room else [last]
        for part in parts:
            if line := GAP.join([*map(str.ljust, cells, widths, strict=False), part]).rstrip():
                yield line
            cells = [""] * len(cells)


def _width_of(column: Sequence[str]) -> int:
    return max(map(len, column))
