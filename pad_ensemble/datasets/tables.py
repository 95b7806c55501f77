"""The one reader for every table and list that users bring.

Cells are stripped, blank rows are dropped, and the index of a table is the line number, for messages.
"""

import csv
import gzip
import warnings
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pad_ensemble.errors import PadError, first_few
from pad_ensemble.metrics import Floats

MAX_TABLE_BYTES = 2 << 30
MAX_COLUMNS = 4096
HEADER_WITHIN_BYTES = 1 << 18
HEADER_WITHIN_LINES = 30
WHITESPACE = r"\s+"
WHOLE_LINE = "\x1f"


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
    with _problems_named(file), opened(file) as stream:
        lines = stream.read(HEADER_WITHIN_BYTES).splitlines()[:HEADER_WITHIN_LINES]
        for number, line in enumerate(lines):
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
    if len(header.names) > MAX_COLUMNS:
        raise PadError(f"{file} has {len(header.names):,} columns; the limit is {MAX_COLUMNS:,}.")
    names = [column_key(name) if text is None or column_key(name) in text else name for name in header.names]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise PadError(f"{file} has more than one column named {first_few(repeated)}. Rename or remove one.")
    # A column with no name is a spreadsheet's leftover or a saved row index.
    labels: list[str | int] = [name or place for place, name in enumerate(names)]
    types = {name: str for name in labels if text is None or name in text}
    table = _read(file, header.line + 1, sep=header.separator, names=labels, dtype=types)
    return table[[name for name in names if name]]


def read_list(file: Path, separator: str | None = None) -> pd.DataFrame:
    """A list with no header, as text columns 0, 1, ... `WHOLE_LINE` gives one column."""
    with _problems_named(file), opened(file) as stream:
        blank_lines, first = next(((number, line) for number, line in enumerate(stream) if line.strip()), (0, ""))
    separator = separator or next(
        (mark for mark in ";\t" if mark in first), "," if len(first.split()) == 1 else WHITESPACE
    )
    return _read(file, blank_lines, sep=separator, dtype=str)


def numbers(column: pd.Series, file: Path) -> Floats:
    """A column as floats at full precision, with decimal points or decimal commas. Empty cells are NaN."""
    if column.dtype.kind in "fiu":
        return column.to_numpy(np.float64)
    cells = column.astype(str)
    # Beside decimal points, a comma could only group thousands, so there it is not taken for a decimal mark.
    if not cells.str.contains(".", regex=False).any():
        cells = cells.str.replace(",", ".")
    values = np.empty(len(cells))
    for place, (line, cell) in enumerate(cells.items()):
        try:
            values[place] = float(cell or "nan")
        except ValueError:
            raise PadError(f"{file}, line {line}: '{column[line]}' in column {column.name} is not a number.") from None
    return values


def require_unique(ids: pd.Series, origin: object) -> None:
    if (ids == "").any():
        raise PadError(f"{origin}: line {first_few(ids.index[ids == ''])} has no {ids.name}. Fill or remove the row.")
    if not ids.is_unique:
        raise PadError(f"{origin} lists these more than once: {first_few(ids[ids.duplicated()].unique())}.")


def _read(file: Path, skipped_lines: int, **options: Any) -> pd.DataFrame:
    with _problems_named(file), opened(file) as stream, warnings.catch_warnings():
        _require_size_within_limit(file)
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
            float_precision="round_trip",
            **options,
        )
    table.index += skipped_lines + 1
    blank = np.ones(len(table), dtype=bool)
    for name, column in table.items():
        if column.dtype.kind in "fiu":
            blank &= column.isna().to_numpy()
        else:
            table[name] = column.fillna("").astype(str).str.strip()
            blank &= (table[name] == "").to_numpy()
    if blank.all():
        raise PadError(f"{file} has no rows.")
    return table[~blank] if blank.any() else table


def opened(file: Path, mode: str = "rt") -> Any:
    """A text stream, through gzip if the name says so."""
    text: dict[str, Any] = {"encoding": "utf-8-sig"} if mode == "rt" else {"encoding": "utf-8", "newline": ""}
    # Digits hardly shrink further at the slower levels.
    return gzip.open(file, mode, compresslevel=1, **text) if file.suffix.lower() == ".gz" else file.open(mode, **text)


def _require_size_within_limit(file: Path) -> None:
    with opened(file) as stream:
        stream.buffer.seek(MAX_TABLE_BYTES)
        if stream.buffer.read(1):
            raise PadError(f"{file} holds more than {MAX_TABLE_BYTES >> 30} GiB of text, the limit for a table.")


@contextmanager
def _problems_named(file: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise PadError(f"There is no file at {file}.") from None
    except UnicodeDecodeError:
        raise PadError(f"{file} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except pd.errors.EmptyDataError:
        raise PadError(f"{file} has no rows.") from None
    except (pd.errors.ParserError, pd.errors.ParserWarning, csv.Error) as error:
        raise PadError(
            f"{file} has a row with too many cells or an unclosed quote. Put quotes around any cell that holds the "
            f"separator, such as a decimal comma. ({str(error).strip()})"
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise PadError(f"{file} cannot be read: {error}") from None
