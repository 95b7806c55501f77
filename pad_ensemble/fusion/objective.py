"""What a search for weights minimises, worked out for many candidates at once."""

import numpy as np

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.fusion.sampling import thinned
from pad_ensemble.fusion.weights import as_shares
from pad_ensemble.metrics import Metric
from pad_ensemble.metrics.roc import positive_high, threshold_rank

# The tie-break is worth less than any step of a metric.
TIE_BREAK_WEIGHT = 1e-9
HARDEST_PER_CLASS = 256
# AUC, EER and ACER need a sort for each candidate, so they are searched on fewer rows.
MOST_SORTED_PER_CLASS = 5_000
# Blocks of fused scores of this size stay in the processor's cache.
BLOCK_SIZE = 1 << 16


class Objective:
    """The cost of weighted means of the columns of `values`. Candidates are rows of non-negative weights."""

    def __init__(self, values: Floats, is_attack: Flags, metric: Metric) -> None:
        self.width = values.shape[1]
        columns = np.ascontiguousarray(values.T)
        self._errors = (_MissRate if metric.name == "tpr" else _SortedCost)(columns, is_attack, metric)
        self._overlap = _Overlap(columns, is_attack)

    def __call__(self, candidates: Floats) -> Floats:
        """The metric is a step function, so a smooth measure of overlap chooses among equal candidates."""
        return self.metric_costs(candidates) + TIE_BREAK_WEIGHT * self._overlap(as_shares(candidates))

    def metric_costs(self, candidates: Floats) -> Floats:
        """`Metric.cost` of each candidate's weighted mean."""
        shares = as_shares(candidates)
        step = max(4, BLOCK_SIZE // self._errors.rows)
        return np.concatenate([self._errors(shares[start : start + step]) for start in range(0, len(shares), step)])


class _MissRate:
    """1 - TPR@FPR, from only those samples that some weights could move across the threshold."""

    def __init__(self, columns: Floats, is_attack: Flags, metric: Metric) -> None:
        positives, negatives = positive_high(columns, is_attack, metric.positive)
        self.rank = int(threshold_rank(metric.fpr, negatives.shape[1]))
        # A weighted mean lies between a sample's lowest and highest value, which bounds the threshold too.
        lowest, highest = self._threshold(negatives.min(axis=0)), self._threshold(negatives.max(axis=0))
        always_missed, always_found = positives.max(axis=0) <= lowest, positives.min(axis=0) > highest
        self.positives = np.ascontiguousarray(positives[:, ~always_missed & ~always_found])
        self.negatives = np.ascontiguousarray(negatives[:, negatives.max(axis=0) >= lowest])
        self.sure_misses, self.positive_count = always_missed.sum(), positives.shape[1]
        self.rows = self.positives.shape[1] + self.negatives.shape[1]

    def __call__(self, shares: Floats) -> Floats:
        missed = shares @ self.positives <= self._threshold(shares @ self.negatives)[:, None]
        return (self.sure_misses + np.array([np.count_nonzero(row) for row in missed])) / self.positive_count

    def _threshold(self, negatives: Floats) -> Floats:
        negatives.partition(-self.rank, axis=-1)
        return negatives[..., -self.rank]


class _SortedCost:
    def __init__(self, columns: Floats, is_attack: Flags, metric: Metric) -> None:
        kept = thinned(is_attack, MOST_SORTED_PER_CLASS)
        self.columns, self.is_attack, self.metric, self.rows = columns[:, kept], is_attack[kept], metric, len(kept)

    def __call__(self, shares: Floats) -> Floats:
        return np.array([self.metric.cost(fused, self.is_attack) for fused in shares @ self.columns])


class _Overlap:
    """How far the hardest live samples reach above the hardest attacks, smoothly, from 0 (far below) to 1."""

    def __init__(self, columns: Floats, is_attack: Flags) -> None:
        softness = columns.mean(axis=0).std() / 4 or 1
        self.sides = [
            side[:, np.argsort(side.mean(axis=0))[-HARDEST_PER_CLASS:]] / softness
            for side in (columns[:, ~is_attack], -columns[:, is_attack])
        ]

    def __call__(self, shares: Floats) -> Floats:
        reach = np.add(*(_soft_maximum(shares @ side) for side in self.sides))
        return 0.5 + np.arctan(reach) / np.pi


def _soft_maximum(values: Floats) -> Floats:
    highest = values.max(axis=1)
    return highest + np.log(np.exp(values - highest[:, None]).mean(axis=1))
