"""Logistic stacking that is pulled towards equal weights."""

import numpy as np
from pydantic import Field

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.fusion.logistic import fit_logistic
from pad_ensemble.fusion.strategy import Strategy

# Where no member helps, the fused score still keeps their order.
MIN_GAIN = 1e-4


class StackingStrategy(Strategy):
    """The base of strategies that use logistic regression."""

    shrinkage: float = Field(ge=0, le=1e6)

    def stack(self, values: Floats, is_attack: Flags) -> tuple[Floats, float]:
        """Weights and an offset that give logits. The penalty is on the weights' differences, not on their sum."""
        count, width = values.shape
        strength = self.shrinkage * values.var(axis=0).sum() / count
        weights, offset = fit_logistic(values, is_attack, strength * (np.eye(width) - 1 / width))
        return (weights if weights.sum() > MIN_GAIN else np.full(width, MIN_GAIN / width)), offset
