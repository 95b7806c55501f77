"""Settling the rows of a submission, and all their cells but the score."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Codes
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.wording import option
from pad_ensemble.data.ids import places_of_all
from pad_ensemble.data.manifest import column
from pad_ensemble.data.tables import require_unique
from pad_ensemble.submissions._cells import cells
from pad_ensemble.submissions._format import COMPLEMENT, Format
from pad_ensemble.submissions._listing import read_listing
from pad_ensemble.workspace.selections import Selection


class SettledRows(NamedTuple):
    """All of a submission but its scores. An entry is a sample, or a video where the format has a row for each."""

    sample_ids: pd.Series
    entry_of_sample: Codes
    # The entries to write, and their cells.
    order: Codes
    columns: dict[str, pd.Series]


def joined_samples(selections: Sequence[Selection]) -> pd.DataFrame:
    return pd.concat([each.samples.assign(split=each.name) for each in selections], ignore_index=True).fillna("")


def settled_rows(
    samples: pd.DataFrame, form: Format, list_file: str | Path | None = None, listing: pd.DataFrame | None = None
) -> SettledRows:
    """`listing` is what `list_file` holds, where that has been read already."""
    entries, entry_of_sample = _entries(samples, form)
    if list_file is not None and listing is None:
        listing = read_listing(Path(list_file), form, entries["id"])
    order, echoed = _order(entries, form, listing, list_file), pd.DataFrame() if listing is None else listing
    listed = entries.iloc[order]
    columns = {
        name: echoed[name] if name in echoed else cells(name, listed)
        for name in set(form.columns) - {"score", COMPLEMENT}
    }
    return SettledRows(samples["id"], entry_of_sample, order, columns)


def _entries(samples: pd.DataFrame, form: Format) -> tuple[pd.DataFrame, Codes]:
    """One entry for each row that the file can have, and the entry that each sample counts towards."""
    if form.per == "sample":
        return samples, np.arange(len(samples))
    # A clip is a video of its own.
    samples = samples.assign(
        video=column(samples, "video").mask(column(samples, "video") == "", column(samples, "clip"))
    )
    if len(stray := samples["id"][column(samples, "video") == ""]):
        raise PadError(f"This format has a row per video, and {first_few(stray)} have none. Add a column 'video'.")
    first_frames = samples.drop_duplicates(["split", "video"])
    codes = samples.groupby(["split", "video"], sort=False).ngroup().to_numpy()
    return first_frames.assign(id=first_frames["video"]), codes


def _order(entries: pd.DataFrame, form: Format, listing: pd.DataFrame | None, list_file: object) -> Codes:
    """The entries to write."""
    if not form.ids_may_repeat and len(repeated := entries["id"][entries["id"].duplicated()]):
        raise PadError(
            f"{len(repeated):,} ids occur in more than one of {first_few(entries['split'].unique())}: "
            f"{first_few(repeated)}. Submit one split a file, or set ids_may_repeat in a format of your own."
        )
    if listing is None:
        return np.arange(len(entries))
    codes, distinct = pd.factorize(entries["id"])
    origin = option("split", ",".join(entries["split"].unique()))
    wanted = places_of_all(listing["id"], pd.Series(distinct), list_file, origin)
    if not form.ids_may_repeat:
        require_unique(pd.Series(distinct[wanted], listing.index, name="id"), list_file)
        return wanted
    # An id that both val and test have means val's the first time that it is listed, and test's from then on.
    counts, turn = np.bincount(codes), pd.Series(wanted).groupby(wanted).cumcount().to_numpy()
    if (short := np.bincount(wanted, minlength=len(counts))[wanted] < counts[wanted]).any():
        raise PadError(f"{list_file} lists {first_few(listing['id'][short])} less often than {origin} has them.")
    return np.argsort(codes, kind="stable")[(counts.cumsum() - counts)[wanted] + np.minimum(turn, counts[wanted] - 1)]
