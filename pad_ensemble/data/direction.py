"""Turning scores around, for the files in which higher means live."""

import numpy as np

from pad_ensemble.core.arrays import Floats
from pad_ensemble.metrics import LOGIT_LIMIT, probability


def complement(probabilities: Floats) -> Floats:
    """1 - p, except that tiny probabilities keep their order, where subtraction would round them all to 1."""
    tiny = (probabilities > 0) & (probabilities < np.exp(-LOGIT_LIMIT))
    return np.where(tiny, probability(-np.log(np.where(tiny, probabilities, 1))), 1 - probabilities)
