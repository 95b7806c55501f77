"""Results on stdout: aligned tables for people, or JSON for programs."""

import json
from collections.abc import Callable, Iterable, Sequence

import typer


def show[Result](result: Result, as_json: bool, lines: Callable[[Result], Iterable[str]]) -> None:
    if as_json:
        typer.echo(as_json_text(result, indent=2))
    else:
        typer.echo("\n".join(lines(result)))


def as_json_text(result: object, indent: int | None = None) -> str:
    """In ASCII, since a file's name need not be valid text."""
    from pydantic_core import to_jsonable_python

    return json.dumps(to_jsonable_python(result, inf_nan_mode="null"), indent=indent)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [list(header), *([f"{cell:,}" if type(cell) is int else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in cells if any(row)]
