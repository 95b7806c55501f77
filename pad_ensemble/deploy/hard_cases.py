"""The samples that a `main-aux` fusion cannot judge. Their score is low, but they must never pass as live."""

from collections.abc import Sequence

import numpy as np

from pad_ensemble.fusion import FittedFusion
from pad_ensemble.fusion.normalisers import Normalised
from pad_ensemble.fusion.strategies.main_aux import MainAuxRule
from pad_ensemble.metrics import Flags, Floats


def may_be_hard(fusion: FittedFusion, members: Sequence[str], scores: Floats) -> Flags:
    """The rows in which none of `members` is sure. Given all the fusion's members, these are its hard cases."""
    if not isinstance(fusion.rule, MainAuxRule):
        return np.zeros(len(scores), dtype=bool)
    samples = Normalised.of(scores, tuple(members), fusion.normalisers)
    shares = samples.as_probability(samples.values)
    return np.minimum(shares, 1 - shares).min(axis=1) > fusion.rule.near
