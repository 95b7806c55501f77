"""Counts of errors that are steady enough to choose by."""

import math

import numpy as np

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.metrics import Metric, eer
from pad_ensemble.metrics.roc import positive_high

# One threshold is too noisy to choose by, so misses are averaged over those up to this multiple of the FPR.
FPR_REACH = 4
FEWEST_THRESHOLDS = 8


def errors_near(scores: Floats, is_attack: Flags, metric: Metric) -> float:
    """How many samples are wrong around the point where `metric` is read."""
    if metric.name != "tpr":
        return errors_at_eer(scores, is_attack)
    positives, negatives = map(np.sort, positive_high(scores, is_attack, metric.positive))
    thresholds = negatives[-max(FEWEST_THRESHOLDS, int(FPR_REACH * metric.fpr * len(negatives))) :]
    return float(np.searchsorted(positives, thresholds, side="right").mean())


def errors_at_eer(scores: Floats, is_attack: Flags) -> float:
    return eer(scores, is_attack) * len(scores)


def clearly_fewer(errors: float, rival_errors: float, evidence: float = 1) -> bool:
    """By `evidence` standard deviations. A count of rare errors varies by about its square root."""
    return rival_errors - errors > evidence * math.sqrt(rival_errors + errors + 1)
