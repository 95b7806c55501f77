"""One JSON object, keyed by the first column: `{"a.png": {"prob": 0.25}}`. The header names the inner keys."""

import json
from collections import Counter

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.submissions._format import Format, Row


def to_text(rows: list[Row], form: Format) -> str:
    names = (form.header or form.columns)[1:]
    entries = {key: dict(zip(names, cells, strict=True)) for key, *cells in rows}
    if len(entries) < len(rows):
        repeated = [key for key, count in Counter(row[0] for row in rows).items() if count > 1]
        raise PadError(f"A JSON object holds each key once, and {first_few(repeated)} repeat. Submit one split a file.")
    return json.dumps(entries) + "\n"


def to_rows(text: str, form: Format) -> list[Row]:
    return [[key, *entry.values()] for key, entry in json.loads(text).items()]
