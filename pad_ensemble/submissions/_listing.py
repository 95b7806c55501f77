"""The organisers' list, which sets the rows of a submission and their order."""

from pathlib import Path

import pandas as pd

from pad_ensemble.core.arrays import evenly_spaced
from pad_ensemble.core.progress import log
from pad_ensemble.core.wording import option
from pad_ensemble.data.headers import column_key, is_number
from pad_ensemble.data.ids import ID_NAMES, places
from pad_ensemble.data.tables import WHOLE_LINE, read_list, read_table
from pad_ensemble.submissions._format import Format

CELLS_TRIED = 5000


def read_listing(file: Path, form: Format, known: pd.Series) -> pd.DataFrame:
    """The list's `id` column, and those of its other columns that the format echoes. `known` are the ids at hand."""
    own_names = dict(zip(form.columns, map(column_key, form.header or form.columns), strict=True))
    id_names = [own_names.get("id", "id"), *(["video"] if form.per == "video" else []), *ID_NAMES]
    if (table := read_table(file, id_names)) is None:
        return _without_header(file, form, known)
    if (
        table.shape[1] > 1
        and list(table) != list(own_names.values())
        and any(is_numbers(table[name]) for name in table)
    ):
        log.warning(
            f"{file} is headed {','.join(table)}, and the submission will "
            f"{f'be headed {",".join(form.header)}' if form.header else 'have no header'}. If that is the organisers' "
            f"sample, give it with {option('like')} in place of {option('list')}."
        )
    listing = pd.DataFrame({name: table[column_key(name)] for name in form.columns if column_key(name) in table})
    # Of columns that match equally well, the first counts.
    ids = most_known(table[list(dict.fromkeys([*(name for name in id_names if name in table), *table]))], known)
    return listing.assign(id=ids).drop(columns="score", errors="ignore")


def is_numbers(cells: pd.Series) -> bool:
    """Or empty, as a placeholder may be."""
    return all(not cell or is_number(cell.replace(",", ".")) for cell in cells.unique())


def _without_header(file: Path, form: Format, known: pd.Series) -> pd.DataFrame:
    lines = read_list(file, WHOLE_LINE)[0]
    # Each line may be one id, spaces and all.
    if (places(lines, known.drop_duplicates(), as_spelt=True) >= 0).any():
        return pd.DataFrame({"id": lines})
    table = read_list(file)
    ids = most_known(table, known)
    # The submission repeats the line, so a column stands as far from the id in the one as in the other.
    shift = int(ids.name) - (form.columns.index("id") if "id" in form.columns else 0)
    echoed = form.columns[: form.columns.index("score")]
    return pd.DataFrame(
        {name: table[place] for place, name in enumerate(echoed, shift) if place in table} | {"id": ids}
    )


def most_known(table: pd.DataFrame, known: pd.Series) -> pd.Series:
    """The column that holds most of these ids."""
    counts = {}
    for name, cells in table.items():
        counts[name] = count_known(cells, known)
        if counts[name] == min(len(cells), CELLS_TRIED):  # None can hold more, and a column of no ids is slow to try.
            break
    return table[max(counts, key=counts.__getitem__)]


def count_known(cells: pd.Series, known: pd.Series) -> int:
    """Of a few thousand of the cells at most."""
    some = cells.iloc[evenly_spaced(len(cells), CELLS_TRIED)].drop_duplicates()
    return int((places(some, known if known.is_unique else known.drop_duplicates()) >= 0).sum())
