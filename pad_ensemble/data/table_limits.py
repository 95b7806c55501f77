"""How large a table may be. A small packed file can hold more than the machine does."""

from pad_ensemble.core.errors import PadError

MAX_TABLE_BYTES = 2 << 30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 4096
MAX_CELLS = 250_000_000
MAX_LINE_BYTES = 1 << 20
MAX_JSON_BYTES = 256 << 20
MAX_WORKBOOK_BYTES = 256 << 20


def require_size(file: object, lines: int, columns: int, size: int, has_endless_line: bool = False) -> None:
    if columns > MAX_COLUMNS:
        raise PadError(f"{file} has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    passed = {
        f"{MAX_TABLE_BYTES >> 30} GiB of text": size > MAX_TABLE_BYTES,
        f"{MAX_LINE_BYTES >> 20} MiB in a line": has_endless_line,
        f"{MAX_ROWS:,} lines": lines > MAX_ROWS,
        f"{MAX_CELLS:,} cells": lines * columns > MAX_CELLS,
    }
    if limit := next(filter(passed.get, passed), None):
        raise PadError(f"{file} has more than {limit}, the limit for a table. Check the file, or divide it.")
