"""Leaderboard files. One module per kind of file, each with `to_text(rows, form)` and `to_rows(text, form)`.

A row is a list of text cells and one float, in the order of the format's columns.
"""

import csv
import zipfile
from pathlib import Path

from pad_ensemble.core.errors import PadError
from pad_ensemble.core.plugins import load_plugin
from pad_ensemble.submissions._cells import cells
from pad_ensemble.submissions._format import COMPLEMENT, Format, Row
from pad_ensemble.submissions._listing import read_listing

__all__ = ["COMPLEMENT", "Format", "Row", "cells", "is_submission", "read_listing", "write_checked"]


def write_checked(file: Path, rows: list[Row], form: Format) -> None:
    """Check and write the rows, then read them back: every cell and every bit of a score must be there, in order."""
    writer, score = load_plugin(__name__, "writer", form.writer), form.columns.index("score")
    if not all(len(row) == len(form.columns) and 0 <= float(row[score]) <= 1 for row in rows):
        raise PadError("The fusion gave scores that are not from 0 to 1, so nothing was written. Run fuse again.")
    _store(file, writer.to_text(rows, form).encode(), form.zip_entry)
    if writer.to_rows(_load(file, form.zip_entry).decode(), form) != rows:
        raise PadError("The submission did not read back as it was written, so it was not kept. Check its format.")


def is_submission(file: Path, form: Format) -> bool:
    """Whether the file is, to the letter, what this format makes of the rows in it."""
    writer = load_plugin(__name__, "writer", form.writer)
    try:
        text = _load(file, form.zip_entry).decode()
        rows = writer.to_rows(text, form)
        return bool(rows) and {len(row) for row in rows} == {len(form.columns)} and writer.to_text(rows, form) == text
    except ValueError, LookupError, AttributeError, zipfile.BadZipFile, csv.Error, PadError:
        return False


def _store(file: Path, content: bytes, zip_entry: str | None) -> None:
    if zip_entry is None:
        file.write_bytes(content)
        return
    entry = zipfile.ZipInfo(zip_entry)  # Its date is fixed, so the same scores give the same file.
    entry.external_attr = 0o644 << 16
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def _load(file: Path, zip_entry: str | None) -> bytes:
    if zip_entry is None:
        return file.read_bytes()
    with zipfile.ZipFile(file) as archive:
        return archive.read(zip_entry)
