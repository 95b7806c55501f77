"""The one reader for every table and list that users bring.

Cells are stripped, blank rows are dropped, and the index of a table is the line number, for messages.
"""

import csv
import gzip
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import from_json

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError, first_few

MAX_TABLE_BYTES = 2 << 30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 4096
MAX_CELLS = 250_000_000
MAX_LINE_BYTES = 1 << 20
MAX_JSON_BYTES = 256 << 20
HEADER_WITHIN_BYTES = 1 << 18
HEADER_WITHIN_LINES = 30
WHITESPACE = r"\s+"
WHOLE_LINE = "\x1f"
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]


def column_key(name: str) -> str:
    """'Attack Type ' and 'attack-type' both name the column attack_type."""
    return "_".join(name.casefold().replace("-", " ").split())


def find_header(file: Path, keys: Collection[str]) -> Header | None:
    """The first line that names one of the columns in `keys`. Lines above it are titles."""
    with _problems_named(file):
        for number, line in enumerate(_head(file)[:HEADER_WITHIN_LINES]):
            separator = max(",;\t|", key=line.count)
            names = [name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
            if any(column_key(name) in keys for name in names):
                return Header(number, separator, names)
    return None


def read_table(file: Path, keys: Collection[str], text: Collection[str] | None = None) -> pd.DataFrame:
    """A table whose header names one of `keys`.

    Every column is text and goes by its `column_key`. With `text`, only those columns do: the others keep their
    spelling and are meant for `numbers`.
    """
    header = find_header(file, keys)
    if header is None:
        raise PadError(f"{file} has no header row. Its first line should name the columns, '{next(iter(keys))}' too.")
    _require_within_limits(file, len(header.names))
    names = [column_key(name) if text is None or column_key(name) in text else name for name in header.names]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise PadError(f"{file} has more than one column named {first_few(repeated)}. Rename or remove one.")
    # A column with no name is a spreadsheet's leftover or a saved row index.
    labels: list[str | int] = [name or place for place, name in enumerate(names)]
    types = {name: str for name in labels if text is None or name in text}
    table = _read(file, header.line + 1, sep=header.separator, names=labels, dtype=types)
    return table[[name for name in names if name]]


def first_line(file: Path) -> tuple[int, str]:
    """The first line that is not blank, and the number of lines above it."""
    return next(((above, line.strip()) for above, line in enumerate(_head(file)) if line.strip()), (0, ""))


def read_list(file: Path, separator: str | None = None) -> pd.DataFrame:
    """A list with no header, as text columns 0, 1, ... `WHOLE_LINE` gives one column."""
    blank_lines, line = first_line(file)
    if separator is None:
        separator = ";" if ";" in line else "," if len(line.replace(", ", ",").split()) == 1 else WHITESPACE
        separator = "\t" if "\t" in line else separator
    _require_within_limits(file, len(re.split(separator, line)))
    table = _read(file, blank_lines, sep=separator, dtype=str)
    # A separator at the end of each line makes no column.
    return table.iloc[:, : max(place for place, cells in table.items() if (cells != "").any()) + 1]


def read_json_object(file: Path) -> dict[str, Any]:
    with _problems_named(file), opened(file) as stream:
        if file.stat().st_size > MAX_JSON_BYTES:
            raise PadError(f"{file} is larger than {MAX_JSON_BYTES >> 20} MiB, the limit for a JSON file.")
        text = stream.read()
    try:
        entries = from_json(text)
    except ValueError as error:
        raise PadError(f"{file} is not valid JSON ({error}). If it was cut short, fetch it again.") from None
    if not entries or not isinstance(entries, dict):
        raise PadError(f"{file} should hold one JSON object, with an entry for each image.")
    return entries


def numbers(column: pd.Series, file: Path) -> Floats:
    """A column as floats at full precision, with decimal points or decimal commas. Empty cells are NaN."""
    if column.dtype.kind in "fiu":
        return column.to_numpy(np.float64)
    cells = [cell.replace("\N{MINUS SIGN}", "-") for cell in column.tolist()]
    # Beside decimal points, a comma could only group thousands, so there it is not taken for a decimal mark.
    if not any("." in cell for cell in cells):
        with_comma = [cell for cell in cells if "," in cell]
        if with_comma and all(map(THOUSANDS.fullmatch, with_comma)):
            raise PadError(
                f"{file}, line {column.index[cells.index(with_comma[0])]}: the comma of '{with_comma[0]}' may mark "
                "decimals or thousands. Save numbers with decimal points and no grouping."
            )
        cells = [cell.replace(",", ".") for cell in cells]
    try:
        return np.array([float(cell or "nan") for cell in cells])
    except ValueError:
        place = next(place for place, cell in enumerate(cells) if cell and not is_number(cell))
        raise PadError(
            f"{file}, line {column.index[place]}: '{column.iloc[place]}' in column {column.name} is not a number "
            "like -1234.5. Fix it, and keep to one decimal mark."
        ) from None


def is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def require_unique(ids: pd.Series, origin: object) -> None:
    if (ids == "").any():
        raise PadError(f"{origin}: line {first_few(ids.index[ids == ''])} has no {ids.name}. Fill or remove the row.")
    if not ids.is_unique:
        raise PadError(f"{origin} lists these more than once: {first_few(ids[ids.duplicated()].unique())}.")


def _head(file: Path) -> list[str]:
    if file.exists() and not file.is_file():  # A table is read more than once, which would lose rows of a pipe.
        raise PadError(f"{file} is a folder or a pipe. Give a file.")
    with _problems_named(file), opened(file) as stream:
        return stream.read(HEADER_WITHIN_BYTES).split("\n")


def _read(file: Path, skipped_lines: int, **options: Any) -> pd.DataFrame:
    with _problems_named(file, skipped_lines), opened(file) as stream, warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)  # pandas would cut long rows short and go on.
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # `numbers` names the cell instead.
        for _ in range(skipped_lines):
            stream.readline()
        table = pd.read_csv(
            stream,
            header=None,
            index_col=False,
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
            **options,
        )
    table.index += skipped_lines + 1
    blank = np.ones(len(table), dtype=bool)
    for place, (name, column) in enumerate(table.items()):
        if column.dtype.kind in "fiu":
            blank &= column.isna().to_numpy()
        else:
            cells = column.fillna("").astype(str)
            _require_no_swallowed_rows(cells, file, options["sep"], place, table.shape[1])
            table[name] = cells.str.strip()
            blank &= (table[name] == "").to_numpy()
    if blank.all():
        raise PadError(f"{file} has no rows.")
    return table[~blank] if blank.any() else table


def _require_no_swallowed_rows(cells: pd.Series, file: Path, separator: str, place: int, width: int) -> None:
    """A quoted cell may span lines. But two stray quotes also make one such cell, of all the rows between them."""
    if "\n" not in "".join(cells.tolist()):
        return
    pattern = re.compile(separator if separator == WHITESPACE else re.escape(separator))
    for line, cell in cells[cells.str.contains("\n", regex=False)].items():
        first, *later = (len(pattern.findall(text)) for text in cell.split("\n"))
        if max(later) >= place and first + sum(later) >= width - 1:
            raise PadError(
                f'{file}, line {line}: a quote (") opens a cell that runs on through the next {len(later):,} lines, '
                'which look like rows. Remove the quote, or write it as """".'
            )


def opened(file: Path, mode: str = "rt") -> Any:
    """A text stream, through gzip if the name says so."""
    text: dict[str, Any] = {"encoding": "utf-8-sig"} if mode == "rt" else {"encoding": "utf-8", "newline": ""}
    # Digits hardly shrink further at the slower levels.
    return gzip.open(file, mode, compresslevel=1, **text) if file.suffix.lower() == ".gz" else file.open(mode, **text)


def _require_within_limits(file: Path, columns: int) -> None:
    """One quick pass in constant memory, since a small .gz can hold more than the machine does."""
    if columns > MAX_COLUMNS:
        raise PadError(f"{file} has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    size = lines = 0
    with _problems_named(file), opened(file) as stream:
        for block in iter(partial(stream.buffer.read, MAX_LINE_BYTES), b""):
            line_ends = block.count(b"\n") or block.count(b"\r")
            size, lines = size + len(block), lines + line_ends
            passed = {
                f"{MAX_TABLE_BYTES >> 30} GiB of text": max(size, file.stat().st_size) > MAX_TABLE_BYTES,
                f"{MAX_LINE_BYTES >> 20} MiB in a line": len(block) == MAX_LINE_BYTES and not line_ends,
                f"{MAX_ROWS:,} lines": lines > MAX_ROWS,
                f"{MAX_CELLS:,} cells": lines * columns > MAX_CELLS,
            }
            if limit := next(filter(passed.get, passed), None):
                raise PadError(f"{file} has more than {limit}, the limit for a table. Check the file, or divide it.")
            if b"\0" in block:  # Older pandas would silently end the cell there.
                raise PadError(f"{file} holds NUL bytes, so it is damaged or not UTF-8. Save it as 'CSV UTF-8'.")


@contextmanager
def _problems_named(file: Path, skipped_lines: int = 0) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise PadError(f"There is no file at {file}.") from None
    except UnicodeDecodeError:
        raise PadError(f"{file} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except pd.errors.EmptyDataError:
        raise PadError(f"{file} has no rows.") from None
    except (pd.errors.ParserError, pd.errors.ParserWarning, csv.Error) as error:
        line = re.search(r"in line (\d+)", str(error))
        raise PadError(
            f"{file}{f', line {int(line[1]) + skipped_lines},' if line else ''} has a row with too many cells or an "
            "unclosed quote. Put quotes around any cell that holds the separator, such as a decimal comma."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise PadError(f"{file} cannot be read: {error}") from None
