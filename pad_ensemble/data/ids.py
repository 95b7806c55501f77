"""Ids: the names they go by in a header, and joining by them."""

import re

import pandas as pd

from pad_ensemble.core.arrays import Codes
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.wording import option
from pad_ensemble.imaging.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES

PATH_NAMES = ("path", "image", "image_path", "file", "filename", "file_name", "filepath", "file_path", "rgb", "fname")
ID_NAMES = ("id", "image_id", "sample_id", *PATH_NAMES, "image_name")
ANY_SUFFIX = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES | VIDEO_SUFFIXES)))
MEDIA_SUFFIX = re.compile(rf"(?i)(?:{ANY_SUFFIX})$")


def forward_slashes(paths: pd.Series) -> pd.Series:
    return paths.str.replace("\\", "/", regex=False)


def other_modality(colour_paths: pd.Series, modality: str) -> pd.Series:
    """CASIA-SURF names a sample's depth and IR images after its colour image: the last `color` gives way."""
    return colour_paths.str.replace(r"color(?!.*color)", modality, regex=True)


def places(wanted: pd.Series, among: pd.Series, as_spelt: bool = False) -> Codes:
    """Where each wanted id stands among the others, which are unique; -1 where it does not.

    Unless `as_spelt`, one of the two lists may leave out the suffix or the first folders.
    """
    found: Codes = pd.Index(among).get_indexer(wanted)
    if (found >= 0).all():
        return found
    wanted, among = _plainly_spelt(wanted), _plainly_spelt(among)
    if not among.is_unique:
        return found
    if ((found := pd.Index(among).get_indexer(wanted)) >= 0).any() or as_spelt:
        return found
    cut, among = _cut_to_the_shorter(wanted, among)
    return pd.Index(among).get_indexer(cut) if among.is_unique and cut.nunique() == wanted.nunique() else found


def places_of_all(wanted: pd.Series, among: pd.Series, wanted_origin: object, origin: object) -> Codes:
    """`places`, once it is sure that none is missing."""
    found = places(wanted, among)
    if len(missing := wanted[found < 0]):
        fix = f"Check {option('split')}, and that both list the same samples."
        if (places(_without_zeros(wanted), _without_zeros(among).drop_duplicates()) >= 0).all():
            fix = "They differ in leading zeros, which a spreadsheet drops. Use the file as it was first written."
        raise PadError(
            f"{origin} lacks {len(missing):,} of the {len(wanted):,} ids of {wanted_origin}: {first_few(missing)}. "
            f"Its own read like '{among.iloc[0]}'. {fix}"
        )
    return found


def _without_zeros(ids: pd.Series) -> pd.Series:
    return ids.str.replace(r"(^|/)0+(\d)", r"\1\2", regex=True)


def _plainly_spelt(ids: pd.Series) -> pd.Series:
    """Windows turns slashes around, and macOS stores accents as characters of their own."""
    return forward_slashes(ids).str.normalize("NFC")


def _cut_to_the_shorter(one: pd.Series, other: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Where one list leaves out the suffix or the first folders, so does the other. `val/1` never matches `test/1`."""
    lists = [one, other]
    if not all(ids.str.contains(MEDIA_SUFFIX.pattern).any() for ids in lists):
        lists = [ids.str.replace(MEDIA_SUFFIX.pattern, "", regex=True) for ids in lists]
    folders = min(ids.str.count("/").max() for ids in lists)
    one, other = (ids.str.replace(rf"^.*/((?:[^/]*/){{{folders}}}[^/]*)$", r"\1", regex=True) for ids in lists)
    return one, other
