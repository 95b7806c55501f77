"""Ids: the names they go by in a header, and joining by them."""

import pandas as pd

from pad_ensemble.core.arrays import Codes
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.wording import option

PATH_NAMES = ("path", "image", "image_path", "file", "filename", "file_name", "filepath", "file_path", "rgb")
ID_NAMES = ("id", "image_id", "sample_id", *PATH_NAMES)


def forward_slashes(paths: pd.Series) -> pd.Series:
    return paths.str.replace("\\", "/", regex=False)


def other_modality(colour_paths: pd.Series, modality: str) -> pd.Series:
    """CASIA-SURF names a sample's depth and IR images after its colour image: the last `color` gives way."""
    return colour_paths.str.replace(r"color(?!.*color)", modality, regex=True)


def places(wanted: pd.Series, among: pd.Series) -> Codes:
    """Where each wanted id stands among the others, which are unique; -1 where it does not."""
    found: Codes = pd.Index(among).get_indexer(wanted)
    if (found < 0).any() and (plain := pd.Index(_plainly_spelt(among))).is_unique:
        return plain.get_indexer(_plainly_spelt(wanted))
    return found


def places_of_all(wanted: pd.Series, among: pd.Series, wanted_origin: object, origin: object) -> Codes:
    """`places`, once it is sure that none is missing."""
    found = places(wanted, among)
    if len(missing := wanted[found < 0]):
        raise PadError(
            f"{origin} lacks {len(missing):,} of the {len(wanted):,} ids of {wanted_origin}: {first_few(missing)}. "
            f"Its own read like '{among.iloc[0]}'. Check {option('split')}, and that both list the same samples."
        )
    return found


def _plainly_spelt(ids: pd.Series) -> pd.Series:
    """Windows turns slashes around, and macOS stores accents as characters of their own."""
    return forward_slashes(ids).str.normalize("NFC")
