"""The organisers' list, which sets the rows of a submission and their order."""

from pathlib import Path

import pandas as pd

from pad_ensemble.data.ids import ID_NAMES, places
from pad_ensemble.data.tables import WHOLE_LINE, column_key, find_header, read_list, read_table, require_unique
from pad_ensemble.submissions._format import Format


def read_listing(file: Path, form: Format, known: pd.Series) -> pd.DataFrame:
    """The list's `id` column, and those of its other columns that the format echoes. `known` are the ids at hand."""
    own_names = dict(zip(form.columns, map(column_key, form.header or form.columns), strict=True))
    id_names = [own_names.get("id", "id"), *(["video"] if form.per == "video" else []), *ID_NAMES]
    if find_header(file, id_names):
        table = read_table(file, id_names)
        listing = pd.DataFrame({name: table[column_key(name)] for name in form.columns if column_key(name) in table})
        listing["id"] = _most_known(table[[name for name in dict.fromkeys(id_names) if name in table]], known)
    else:
        listing = _without_header(file, form, known)
    require_unique(listing["id"], file)
    return listing.drop(columns="score", errors="ignore")


def _without_header(file: Path, form: Format, known: pd.Series) -> pd.DataFrame:
    lines = read_list(file, WHOLE_LINE)[0]
    if (places(lines, known) >= 0).any():  # Each line is one id, spaces and all.
        return pd.DataFrame({"id": lines})
    table = read_list(file)
    ids = _most_known(table, known)
    # The submission repeats the line, so a column stands as far from the id in the one as in the other.
    shift = int(ids.name) - (form.columns.index("id") if "id" in form.columns else 0)
    echoed = form.columns[: form.columns.index("score")]
    return pd.DataFrame(
        {name: table[place] for place, name in enumerate(echoed, shift) if place in table} | {"id": ids}
    )


def _most_known(table: pd.DataFrame, known: pd.Series) -> pd.Series:
    return max((cells for _, cells in table.items()), key=lambda cells: int((places(cells, known) >= 0).sum()))
