"""Turning scores around, for the files in which higher means live."""

import numpy as np

from pad_ensemble.metrics import LOGIT_LIMIT, Floats, probability


def complement(chances: Floats) -> Floats:
    """1 - p, except that tiny chances keep their order, where subtraction would round them all to 1."""
    tiny = (chances > 0) & (chances < np.exp(-LOGIT_LIMIT))
    return np.where(tiny, probability(-np.log(np.where(tiny, chances, 1))), 1 - chances)
