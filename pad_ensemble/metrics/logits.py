"""Between logits and probabilities, without ever turning different scores into equal ones."""

import numpy as np
from numpy.typing import ArrayLike

from pad_ensemble.core.arrays import Floats, as_floats

# A probability of 1.1e-7 from 0 or 1: about the last that a float32 sigmoid can tell from 1.
LOGIT_LIMIT = 16.0
SLOPE_PAST_LIMIT = 1e-3


def probability(logits: ArrayLike) -> Floats:
    """The sigmoid in float64. Past the limit, logits count logarithmically, so that they do not all round to 1."""
    values = as_floats(logits)
    within = values.clip(-LOGIT_LIMIT, LOGIT_LIMIT)
    compressed = within + np.sign(values) * np.log1p(np.abs(values - within))
    return 1 / (1 + np.exp(-compressed.clip(min=-700)))


def logit(probabilities: ArrayLike) -> Floats:
    """log(p / (1 - p)), clamped at the limit. The clamp keeps a slight slope, and with it the order of the scores.

    Exactly 0 gives -16.7 and exactly 1 gives 16.7.
    """
    values = as_floats(probabilities)
    tiny = np.finfo(np.float64).tiny
    exact = np.log(np.maximum(values, tiny)) - np.log(np.maximum(1 - values, tiny))
    within = exact.clip(-LOGIT_LIMIT, LOGIT_LIMIT)
    return within + SLOPE_PAST_LIMIT * (exact - within)
