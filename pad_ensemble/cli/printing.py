"""Results on stdout: aligned tables for people, or JSON for programs."""

from collections.abc import Callable, Iterable, Sequence

import typer


def show[Result](result: Result, as_json: bool, lines: Callable[[Result], Iterable[str]]) -> None:
    if as_json:
        from pydantic_core import to_json

        typer.echo(to_json(result, indent=2, inf_nan_mode="null").decode())
    else:
        typer.echo("\n".join(lines(result)))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [list(header), *([f"{cell:,}" if type(cell) is int else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in cells if any(row)]
