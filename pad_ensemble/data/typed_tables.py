"""Tables that are not text: Parquet, NumPy, JSON and Excel files. None is read in a way that could run code."""

import csv
import io
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import from_json

from pad_ensemble.core.errors import PadError, cause_of
from pad_ensemble.data.table_limits import MAX_JSON_BYTES, MAX_WORKBOOK_BYTES, require_size

PARQUET_SUFFIXES, WORKBOOK_SUFFIXES = (".parquet", ".pq"), (".xlsx", ".xlsm")
TYPED_SUFFIXES = (*PARQUET_SUFFIXES, ".npy", ".npz", ".json")
# CelebA-Spoof's label files give each image this many numbers, of which the last is 1 for a spoof.
CELEBA_VALUES = 44


def is_typed(file: Path) -> bool:
    """Whether its columns come with their names and types. A workbook's do not, so that is read as text."""
    return file.suffix.lower() in TYPED_SUFFIXES


def is_workbook(file: Path) -> bool:
    return file.suffix.lower() in WORKBOOK_SUFFIXES


def read_frame(file: Path) -> pd.DataFrame:
    if file.suffix.lower() == ".json":
        return _from_json(read_json_object(file))
    with _problems_named(file):
        return {".npy": _from_array, ".npz": _from_arrays}.get(file.suffix.lower(), _from_parquet)(file)


def read_json_object(file: Path) -> dict[str, Any]:
    with _problems_named(file):
        if file.stat().st_size > MAX_JSON_BYTES:
            raise PadError(f"{file} is larger than {MAX_JSON_BYTES >> 20} MiB, the limit for a JSON file.")
        text = file.read_text(encoding="utf-8-sig")
    try:
        entries = from_json(text)
    except ValueError as error:
        raise PadError(f"{file} is not valid JSON ({error}). If it was cut short, fetch it again.") from None
    if not entries or not isinstance(entries, dict):
        raise PadError(f"{file} should hold one JSON object, with an entry for each image.")
    return entries


def workbook_as_csv(file: Path) -> bytes:
    """Its one sheet, with every row in its place, so that titles and line numbers are as in any other table."""
    with _problems_named(file):
        status = file.stat()
        return _sheet_as_csv(file, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=1)  # A table is read more than once, and unpacking is slow.
def _sheet_as_csv(file: Path, version: object) -> bytes:
    from openpyxl import load_workbook

    _require_small_unpacked(file)
    with closing(load_workbook(file, read_only=True, data_only=True)) as workbook:
        texts = {sheet.title: _as_csv(sheet, file) for sheet in workbook.worksheets}
    if len(filled := [name for name, text in texts.items() if text.strip()]) > 1:
        raise PadError(f"{file} has the sheets {', '.join(filled)}. Save the one that is meant as a file of its own.")
    return texts[filled[0]].encode() if filled else b""


def _require_small_unpacked(file: Path) -> None:
    with zipfile.ZipFile(file) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise PadError(f"{file} unpacks to more than {MAX_WORKBOOK_BYTES >> 20} MiB, the limit. Save it as CSV.")


def _as_csv(sheet: Any, file: Path) -> str:
    # Some programs record a sheet's extent wrongly, which would lose rows.
    sheet.reset_dimensions()
    rows, width = [], 0
    for row in sheet.iter_rows(values_only=True):
        rows.append(row)
        require_size(file, len(rows), width := max(width, len(row)), 0)
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        (*row, *[None] * (width - len(row))) for row in rows
    )
    return text.getvalue()


def _from_parquet(file: Path) -> pd.DataFrame:
    from pyarrow.parquet import read_metadata

    facts = read_metadata(file)
    unpacked = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
    require_size(file, facts.num_rows, facts.num_columns, unpacked)
    return pd.read_parquet(file)


def _from_array(file: Path) -> pd.DataFrame:
    """Fields keep their names. A plain vector is the column `score`, and a matrix has `column-0` and so on."""
    values = np.load(file, mmap_mode="r", allow_pickle=False)
    if values.ndim not in (1, 2):
        raise PadError(f"{file} holds an array of shape {values.shape}. It should have one row for each sample.")
    require_size(file, len(values), values[:1].size, values.nbytes)
    table = pd.DataFrame(np.array(values))
    if values.dtype.names:
        return table
    return table.set_axis(["score"], axis=1) if table.shape[1] == 1 else table.add_prefix("column-")


def _from_arrays(file: Path) -> pd.DataFrame:
    """Each array is a column, under its name."""
    _require_small_unpacked(file)
    with np.load(file, allow_pickle=False) as archive:
        arrays = dict(archive)
    if len(shapes := {each.shape for each in arrays.values()}) != 1 or len(shape := shapes.pop()) != 1:
        raise PadError(f"The arrays of {file} should each have one value for each sample.")
    require_size(file, shape[0], len(arrays), 0)
    return pd.DataFrame(arrays)


def _from_json(entries: dict[str, Any]) -> pd.DataFrame:
    """From each id to a value, to an object of named values, or to CelebA-Spoof's list."""
    ids, values = list(entries), list(entries.values())
    if all(isinstance(each, dict) for each in values):
        return pd.DataFrame(values).assign(id=ids)
    if all(isinstance(each, list) and len(each) == CELEBA_VALUES for each in values):
        return pd.DataFrame({"id": ids, "is_spoof": [each[-1] for each in values]})
    return pd.DataFrame({"id": ids, "score" if any(isinstance(each, float) for each in values) else "label": values})


@contextmanager
def _problems_named(file: Path) -> Iterator[None]:
    if not file.is_file():
        raise PadError(f"There is no file at {file}.")
    try:
        yield
    except PadError, ImportError:
        raise
    except UnicodeDecodeError:
        raise PadError(f"{file} is not UTF-8 text. Save it in that encoding.") from None
    except Exception as error:  # These libraries' errors share no base class.
        raise PadError(
            f"{file} cannot be read as {file.suffix} ({cause_of(error)}). Save it again, or as CSV."
        ) from None
