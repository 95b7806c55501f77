"""Which rows belong together: those of one person, or else of one video, or else of one file."""

import re
import unicodedata

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Codes
from pad_ensemble.data.ids import forward_slashes
from pad_ensemble.data.manifest import column, has

# What spreadsheets do to a number: they drop its leading zeros, or give it a decimal point.
ZERO_PADDING = re.compile(r"(?<!\d)0+(?=\d)|(?<=\d)\.0+$")


def grouping(samples: pd.DataFrame) -> str:
    """The word for what most tells these rows apart: subject, video or sample."""
    return next((name for name in ("subject", "video") if has(samples, name)), "sample")


def group_codes(samples: pd.DataFrame) -> Codes:
    """One integer per group, whatever the order of the rows. A group must not straddle a cut."""
    subjects = _first_spellings(column(samples, "subject"))
    if (subjects != "").all():
        return pd.factorize(subjects, sort=True)[0]
    ids, videos = forward_slashes(samples["id"]) if "id" in samples else subjects, column(samples, "video")
    files = column(samples, "path").where(column(samples, "path") != "", ids)
    if not files.is_unique:
        ids, videos = _shared_within(ids, files), videos.where(videos != "", _shared_within(videos, files))
        subjects = subjects.where(subjects != "", _shared_within(subjects, files))
    subjects = subjects.where(subjects != "", _shared_within(subjects, videos))
    names = np.select([subjects != "", videos != ""], ["0" + subjects, "1" + videos], "2" + ids)
    return pd.factorize(names, sort=True)[0]


def named_groups(samples: pd.DataFrame) -> Codes | None:
    """None where no subjects or videos are named."""
    return None if grouping(samples) == "sample" else group_codes(samples)


def video_codes(samples: pd.DataFrame) -> Codes | None:
    """One integer per video, or None where there are none. A row with none is a video of its own."""
    if not has(samples, "video"):
        return None
    codes = pd.factorize(samples["video"], sort=True)[0]
    return np.where(samples["video"] == "", codes.max() + 1 + np.arange(len(codes)), codes)


def plain_names(names: pd.Series) -> pd.Series:
    """So that `1`, `01` and `1.0` are one person, and so are `Anna B` and `anna_b`."""

    def plain(name: str) -> str:
        return ZERO_PADDING.sub("", re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()))

    return names.map({name: plain(name) for name in names.unique()})


def _first_spellings(names: pd.Series) -> pd.Series:
    spellings = pd.Series(sorted(names.unique()), dtype=str)
    return names.map(dict(zip(spellings, spellings.groupby(plain_names(spellings)).transform("first"), strict=True)))


def _shared_within(names: pd.Series, holders: pd.Series) -> pd.Series:
    """For each row, the lowest name among the rows that have its holder, or "" where there is none."""
    known = pd.DataFrame({"name": names, "holder": holders})[(names != "") & (holders != "")]
    lowest = known.sort_values("name").drop_duplicates("holder").set_index("holder")["name"]
    return pd.Series(lowest.reindex(holders, fill_value="").to_numpy(), holders.index, dtype=str)
