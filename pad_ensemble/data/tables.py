"""The one reader for every table and list that users bring.

Cells are stripped, blank rows are dropped, and the index of a table is the line number, for messages.
"""

import csv
import gzip
import io
import re
import warnings
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.data.headers import Header, Renames, column_names, header_among, is_number
from pad_ensemble.data.ids import ID_NAMES
from pad_ensemble.data.table_limits import MAX_LINE_BYTES, require_size
from pad_ensemble.data.typed_tables import is_typed, is_workbook, read_frame, workbook_as_csv

HEADER_WITHIN_BYTES = 1 << 18
WHITESPACE = r"\s+"
WHOLE_LINE = "\x1f"
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def find_header(file: Path, keys: Collection[str]) -> Header | None:
    with _problems_named(file):
        return header_among(_head(file), keys)


def read_table(
    file: Path, keys: Collection[str], text: Collection[str] | None = None, renames: Renames | None = None
) -> pd.DataFrame | None:
    """None if it has no header. `keys` are names that show which line is the header.

    Every column is text. With `text`, only those columns are, and the others are meant for `numbers`.
    """
    if is_typed(file):
        return as_table(read_frame(file), file, text, renames)
    if (header := find_header(file, [*keys, *(renames.ours_by_theirs if renames else ())])) is None:
        return None
    _require_within_limits(file, len(header.names))
    names = column_names(header.names, file, text, renames)
    # A column with no name is a spreadsheet's leftover or a saved row index.
    labels: list[str | int] = [name or place for place, name in enumerate(names)]
    types = {name: str for name in labels if text is None or name in text}
    table = _read(file, header.line + 1, sep=header.separator, names=labels, dtype=types)
    return table[[name for name in names if name]]


def as_table(
    frame: pd.DataFrame, origin: object, text: Collection[str] | None = None, renames: Renames | None = None
) -> pd.DataFrame:
    """A DataFrame as `read_table` would give it. An index counts as a column if it has a name or holds text."""
    if frame.empty:
        raise PadError(f"{origin} has no rows.")
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        is_repeated = set(frame.index.names) <= set(frame.columns)
        frame = frame.reset_index(drop=is_repeated, names=None if all(frame.index.names) else "id")
    table = {}
    for name, (_, cells) in zip(column_names(list(map(str, frame)), origin, text, renames), frame.items(), strict=True):
        if name and text is not None and name not in text and cells.dtype.kind in "fiu":
            table[name] = cells.to_numpy(np.float64, na_value=np.nan)
        elif name:
            # A column of whole numbers with gaps comes as floats.
            cells = cells.convert_dtypes() if cells.dtype.kind == "f" else cells
            table[name] = cells.astype(str).fillna("").str.strip().array
    return pd.DataFrame(table, index=pd.RangeIndex(1, len(frame) + 1))


def first_line(file: Path) -> tuple[int, str]:
    """The first line that is not blank, and the number of lines above it."""
    return next(((above, line.strip()) for above, line in enumerate(_head(file)) if line.strip()), (0, ""))


def read_list(file: Path, separator: str | None = None) -> pd.DataFrame:
    """A list with no header, as text columns 0, 1, ... `WHOLE_LINE` gives one column."""
    blank_lines, line = first_line(file)
    separator = separator or _separator_of(line)
    _require_within_limits(file, len(re.split(separator, line)))
    table = _read(file, blank_lines, sep=separator, dtype=str)
    # A separator at the end of each line makes no column.
    return table.iloc[:, : max(place for place, cells in table.items() if (cells != "").any()) + 1]


def read_cells(file: Path) -> tuple[list[str] | None, str, pd.DataFrame]:
    """A table or a list as it stands: its header if it has one, its separator, and text columns 0, 1, ..."""
    if is_typed(file):
        frame = read_frame(file)
        return (
            list(map(str, frame)),
            ",",
            as_table(frame.set_axis(range(frame.shape[1]), axis=1), file).rename(columns=int),
        )
    if header := find_header(file, ID_NAMES):
        _require_within_limits(file, len(header.names))
        names, separator = header.names, header.separator
        table = _read(file, header.line + 1, sep=separator, names=range(len(names)), dtype=str)
    else:
        names, separator, table = None, _separator_of(first_line(file)[1]), read_list(file)
        if len(table) > 1 and not any(map(is_number, table.iloc[0])) and any(map(is_number, table.iloc[1])):
            names, table = table.iloc[0].tolist(), table.iloc[1:]
    return names, "," if is_workbook(file) else " " if separator == WHITESPACE else separator, table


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


def require_unique(ids: pd.Series, origin: object) -> None:
    if (ids == "").any():
        raise PadError(f"{origin}: line {first_few(ids.index[ids == ''])} has no {ids.name}. Fill or remove the row.")
    if not ids.is_unique:
        raise PadError(f"{origin} lists these more than once: {first_few(ids[ids.duplicated()].unique())}.")


def _separator_of(line: str) -> str:
    for separator in "\t;":
        if separator in line:
            return separator
    return "," if len(line.replace(", ", ",").split()) == 1 else WHITESPACE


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
    """A text stream, through gzip if the name says so. A workbook reads as the text of its sheet."""
    if mode == "rt" and is_workbook(file):
        return io.TextIOWrapper(io.BytesIO(workbook_as_csv(file)), encoding="utf-8")
    text: dict[str, Any] = {"encoding": "utf-8-sig"} if mode == "rt" else {"encoding": "utf-8", "newline": ""}
    # Digits hardly shrink further at the slower levels.
    return gzip.open(file, mode, compresslevel=1, **text) if file.suffix.lower() == ".gz" else file.open(mode, **text)


def _require_within_limits(file: Path, columns: int) -> None:
    """One quick pass in constant memory, before any parsing."""
    size = lines = 0
    with _problems_named(file), opened(file) as stream:
        for block in iter(partial(stream.buffer.read, MAX_LINE_BYTES), b""):
            line_ends = block.count(b"\n") or block.count(b"\r")
            size, lines = size + len(block), lines + line_ends
            require_size(
                file, lines, columns, max(size, file.stat().st_size), len(block) == MAX_LINE_BYTES and not line_ends
            )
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
