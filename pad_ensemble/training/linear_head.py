"""Fitting a probe's head: a logistic regression on standardised features."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from pad_ensemble.core.arrays import Codes, Flags, Floats

# Keeps a constant feature from being scaled up without end.
LEAST_SPREAD = 1e-6


def fit_head(features: NDArray[np.floating], p_attack: Floats, shares: Floats, penalty: float) -> tuple[Floats, float]:
    """Weights and an offset for the raw features. They minimise the log loss, with each row counting by its share."""
    centre = shares @ features
    standard = features - centre
    spread = np.sqrt(np.einsum("r,rf,rf->f", shares, standard, standard)).clip(min=LEAST_SPREAD)
    standard /= spread

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        weights, logits = point[:-1], standard @ point[:-1] + point[-1]
        loss = shares @ (np.logaddexp(0, logits) - p_attack * logits) + penalty * weights @ weights / 2
        errors = shares * (expit(logits) - p_attack)
        return loss, np.append(errors @ standard + penalty * weights, errors.sum())

    point = minimize(loss_and_gradient, np.zeros(len(centre) + 1), jac=True, method="L-BFGS-B", tol=1e-10).x
    weights = point[:-1] / spread
    return weights, float(point[-1] - weights @ centre)


def equal_shares(is_attack: Flags, groups: Codes) -> Floats:
    """Each class gets a half, which the groups that have any of it share equally."""
    shares = np.empty(len(groups))
    for in_class in (is_attack, ~is_attack):
        _, group, sizes = np.unique(groups[in_class], return_inverse=True, return_counts=True)
        shares[in_class] = 0.5 / len(sizes) / sizes[group]
    return shares
