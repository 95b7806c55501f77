"""What becomes of a test image that cannot be read: it is never dropped, and never given a score unasked."""

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.progress import log
from pad_ensemble.core.wording import option


def with_stand_in(scores: Floats, ids: pd.Series, stand_in: float | None) -> Floats:
    """The scores, one row per id, with `stand_in` for each NaN."""
    if stand_in is not None and not 0 <= stand_in <= 1:
        raise PadError(f"{option('unreadable-score')} is a probability of attack, from 0 to 1, and {stand_in} is not.")
    unreadable = ids[np.isnan(scores).reshape(len(ids), -1).any(axis=1)]
    if unreadable.empty:
        return scores
    problem = f"{len(unreadable):,} images cannot be read: {first_few(unreadable)}."
    if stand_in is None:
        raise PadError(
            f"{problem} Fix them and run prepare again, or give their probability of attack with "
            f"{option('unreadable-score', 'P')}."
        )
    log.warning(f"{problem} Their probability of attack is taken as {stand_in:g}.")
    return np.where(np.isnan(scores), stand_in, scores)
