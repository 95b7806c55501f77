"""Logistic regression with non-negative weights, for calibration and for stacking.

scikit-learn's has no such bound, and importing it would take longer than a whole fusion does.
"""

import numpy as np

from pad_ensemble.core.arrays import Flags, Floats

MAX_STEPS = 100
TOLERANCE = 1e-11
# Keeps the Hessian invertible where members are constant or identical.
RIDGE = 1e-9


def fit_logistic(features: Floats, is_attack: Flags, penalty: Floats | None = None) -> tuple[Floats, float]:
    """Weights w >= 0 and an offset that minimise the mean log loss plus `w @ penalty @ w / 2`.

    The two classes weigh the same, so that a logit of 0 means "as likely either way" whatever val's mix.
    Targets are Platt's, a little short of 0 and 1, which keeps the weights finite on separable data.
    """
    count, width = features.shape
    class_size = np.where(is_attack, is_attack.sum(), (~is_attack).sum())
    targets = np.where(is_attack, class_size + 1, 1) / (class_size + 2)
    shares = 0.5 / class_size
    design = np.vstack([features.T, np.ones(count)])
    curvature = RIDGE * np.eye(width + 1)
    if penalty is not None:
        curvature[:width, :width] += penalty
    floor = np.append(np.zeros(width), -np.inf)

    def loss_and_probabilities(point: Floats) -> tuple[float, Floats]:
        logits = point @ design
        rising = np.maximum(logits, 0)
        softplus = rising + np.log1p(np.exp(-np.abs(logits)))
        return shares @ (softplus - targets * logits) + point @ curvature @ point / 2, np.exp(logits - softplus)

    # Projected Newton: weights that press against zero sit out a step, and a step that overshoots is halved.
    point = np.zeros(width + 1)
    loss, probabilities = loss_and_probabilities(point)
    for _ in range(MAX_STEPS):
        gradient = design @ (shares * (probabilities - targets)) + curvature @ point
        hessian = (design * (shares * probabilities * (1 - probabilities))) @ design.T + curvature
        step = _newton_step(hessian, gradient, at_floor=point <= floor)
        if -gradient @ step < TOLERANCE:
            break
        for length in 0.5 ** np.arange(40):
            trial = np.maximum(point + length * step, floor)
            trial_loss, probabilities = loss_and_probabilities(trial)
            if trial_loss < loss:
                break
        point, loss = trial, trial_loss
    return point[:-1], float(point[-1])


def _newton_step(hessian: Floats, gradient: Floats, at_floor: Flags) -> Floats:
    free = ~(at_floor & (gradient > 0))
    while True:
        step = np.zeros_like(gradient)
        step[free] = -np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        blocked = at_floor & (step < 0)
        if not blocked.any():
            return step
        free &= ~blocked
