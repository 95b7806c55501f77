"""Logistic stacking that is pulled towards equal weights."""

import numpy as np

from pad_ensemble.fusion.logistic import fit_logistic
from pad_ensemble.metrics import Flags, Floats

# Where no member helps, the fused score still keeps their order.
MIN_GAIN = 1e-4


def fit_stack(values: Floats, is_attack: Flags, shrinkage: float) -> tuple[Floats, float]:
    """Weights and an offset that give logits. `shrinkage` penalises the weights' differences, not their sum."""
    count, width = values.shape
    penalty = shrinkage * width * values.var(axis=0).mean() / count * (np.eye(width) - 1 / width)
    weights, offset = fit_logistic(values, is_attack, penalty)
    return (weights if weights.sum() > MIN_GAIN else np.full(width, MIN_GAIN / width)), offset
