"""Arrays in, numbers out. Scores are float64 and higher means attack; `is_attack` is a bool array."""

from pad_ensemble.metrics.bootstrap import bootstrap_intervals
from pad_ensemble.metrics.logits import LOGIT_LIMIT, logit, probability
from pad_ensemble.metrics.measuring import Metrics, measure
from pad_ensemble.metrics.metric import Metric
from pad_ensemble.metrics.roc import Positive, auc, eer, eer_threshold, tpr_at_fpr
from pad_ensemble.metrics.videos import pool_by_video

__all__ = [
    "LOGIT_LIMIT",
    "Metric",
    "Metrics",
    "Positive",
    "auc",
    "bootstrap_intervals",
    "eer",
    "eer_threshold",
    "logit",
    "measure",
    "pool_by_video",
    "probability",
    "tpr_at_fpr",
]
