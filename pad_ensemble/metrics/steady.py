"""A metric made steady enough to choose by.

At a low FPR one negative sample sets the threshold, so TPR is averaged over the neighbouring thresholds. Every metric
is also averaged over `repeats`: rows of scores of the same samples, such as those of several ways to cut folds.
"""

import numpy as np

from pad_ensemble.core.arrays import Flags, Floats, Words
from pad_ensemble.metrics.bootstrap import Resamples
from pad_ensemble.metrics.decisions import wrong_decisions
from pad_ensemble.metrics.metric import Metric
from pad_ensemble.metrics.roc import eer_threshold, threshold_rank, tpr_at_fpr

THRESHOLDS = 8
# However low the FPR, that many thresholds are used, unless they would reach past this one.
WIDEST_FPR = 0.01


def steady_value(repeats: Floats, is_attack: Flags, metric: Metric, attack_types: Words | None = None) -> float:
    if metric.name != "tpr":
        return float(np.mean([metric.value(scores, is_attack, attack_types) for scores in repeats]))
    rates = neighbouring_rates(metric, is_attack)
    return float(np.mean([tpr_at_fpr(scores, is_attack, fpr, metric.positive) for scores in repeats for fpr in rates]))


def steady_draws(repeats: Floats, drawn: Resamples, metric: Metric, attack_types: Words | None = None) -> Floats:
    """`steady_value` on each of the draws."""

    def draws_of(scores: Floats) -> Floats:
        if metric.name == "acer":
            wrong = wrong_decisions(scores, drawn.is_attack, eer_threshold(scores, drawn.is_attack))
            return drawn.error_rates(wrong, attack_types, metric.worst_type)["acer"]
        tally = drawn.tally(scores, metric)
        if metric.name == "tpr":
            rates = neighbouring_rates(metric, drawn.is_attack)
            return np.mean([tally.tpr_at_fpr(fpr, metric.positive) for fpr in rates], axis=0)
        return tally.auc() if metric.name == "auc" else tally.eer()

    return np.mean([draws_of(scores) for scores in repeats], axis=0)


def neighbouring_rates(metric: Metric, is_attack: Flags) -> list[float]:
    """FPRs from half the metric's to twice it, each of which has a threshold of its own."""
    negatives = np.count_nonzero(is_attack != (metric.positive == "attack"))
    rank = int(threshold_rank(metric.fpr, negatives))
    highest = max(2 * rank, min(THRESHOLDS, int(WIDEST_FPR * negatives)))
    ranks = np.unique(np.geomspace(max(rank / 2, 1), highest, THRESHOLDS).round())
    return ((ranks + 0.5) / negatives).clip(max=1).tolist()
