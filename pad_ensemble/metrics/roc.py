"""The figures that depend only on the order of the scores: TPR@FPR, AUC and EER."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from pad_ensemble.core.arrays import Codes, Flags, Floats
from pad_ensemble.core.errors import unknown
from pad_ensemble.metrics.arrays import measurable

Positive = Literal["attack", "live"]


def threshold_rank(fpr: float, negatives: ArrayLike) -> Codes:
    """The challenge's rule: the threshold is the k-th highest negative, with k = max(1, floor(fpr * negatives))."""
    return np.maximum(1, np.floor(fpr * np.asarray(negatives))).astype(np.int64)


def positive_high(scores: Floats, is_attack: Flags, positive: Positive) -> tuple[Floats, Floats]:
    """The positives' and the negatives' scores (samples on the last axis), signed so that positives are high."""
    if positive not in get_args(Positive):
        raise unknown("positive class", positive, get_args(Positive))
    attack, live = scores.compress(is_attack, axis=-1), scores.compress(~is_attack, axis=-1)
    return (attack, live) if positive == "attack" else (-live, -attack)


def tpr_at_fpr(scores: ArrayLike, is_attack: ArrayLike, fpr: float, positive: Positive) -> float:
    """The share of positives strictly beyond the threshold of `threshold_rank`. A tie is a miss."""
    positives, negatives = positive_high(*measurable(scores, is_attack), positive)
    place = len(negatives) - threshold_rank(fpr, len(negatives))
    return float(np.mean(positives > np.partition(negatives, place)[place]))


@dataclass(frozen=True)
class Tally:
    """How many samples of each class lie at each score level, lowest first.

    Levels are the last axis. A leading axis, such as bootstrap resamples, is measured all at once.
    """

    live: Codes
    attack: Codes

    @cached_property
    def error_rates(self) -> tuple[Floats, Floats]:
        """APCER and BPCER for a threshold just under each level, and for one above them all."""
        return _share_below(self.attack), _share_below(self.live[..., ::-1])[..., ::-1]

    def auc(self) -> Floats:
        apcer, bpcer = self.error_rates
        return 1 - np.sum(np.diff(apcer) * (bpcer[..., 1:] + bpcer[..., :-1]), axis=-1) / 2

    def eer_level(self) -> Codes:
        """The level within which APCER catches up with BPCER."""
        apcer, bpcer = self.error_rates
        return np.argmax(apcer >= bpcer, axis=-1) - 1

    def eer(self) -> Floats:
        apcer, bpcer = self.error_rates
        level = self.eer_level()
        behind, ahead = _at(bpcer - apcer, level), _at(apcer - bpcer, level + 1)
        return (_at(apcer, level) * ahead + _at(apcer, level + 1) * behind) / (ahead + behind)

    def tpr_level(self, fpr: float, positive: Positive) -> Codes:
        """The level of the negative that is the threshold."""
        negatives = self.live if positive == "attack" else self.attack
        total = negatives.sum(axis=-1, keepdims=True)
        rank = threshold_rank(fpr, total)
        rank_from_lowest = total - rank + 1 if positive == "attack" else rank
        return np.argmax(negatives.cumsum(axis=-1) >= rank_from_lowest, axis=-1)

    def tpr_at_fpr(self, fpr: float, positive: Positive) -> Floats:
        level = self.tpr_level(fpr, positive)
        if positive == "attack":
            return 1 - _at(self.error_rates[0], level + 1)
        return _at(_share_below(self.live), level)


def auc(scores: ArrayLike, is_attack: ArrayLike) -> float:
    """The chance that an attack outscores a live sample. A tie counts half."""
    return float(tally_of(scores, is_attack)[1].auc())


def chance_auc_error(is_attack: Flags) -> float:
    """The standard error of the AUC of scores that know nothing of these labels."""
    attacks, count = int(is_attack.sum()), len(is_attack)
    return math.sqrt((count + 1) / (12 * attacks * (count - attacks)))


def eer(scores: ArrayLike, is_attack: ArrayLike) -> float:
    """The rate at which APCER equals BPCER, on the ROC curve drawn with straight lines."""
    return float(tally_of(scores, is_attack)[1].eer())


def eer_threshold(scores: ArrayLike, is_attack: ArrayLike) -> float:
    """The threshold (attack when score >= it) that brings APCER and BPCER closest.

    It lies midway between two scores, so that it carries over to samples that fall in the gap.
    """
    thresholds, apcer, bpcer = operating_points(scores, is_attack)
    if len(thresholds) == 2:
        return float(thresholds[0])
    imbalance, errors = np.abs(apcer - bpcer)[1:-1].round(12), (apcer + bpcer)[1:-1]
    return float(thresholds[1 + np.argmin(np.where(imbalance == imbalance.min(), errors, np.inf))])


def operating_points(scores: ArrayLike, is_attack: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """Rising thresholds, with the APCER and BPCER of each: the lowest score, each midpoint, and one above all."""
    distinct, tally = tally_of(scores, is_attack)
    # Between neighbouring floats the midpoint may round down onto the lower one.
    middles = np.maximum(distinct[:-1] / 2 + distinct[1:] / 2, np.nextafter(distinct[:-1], np.inf))
    return np.concatenate([distinct[:1], middles, np.nextafter(distinct[-1:], np.inf)]), *tally.error_rates


def tally_of(scores: ArrayLike, is_attack: ArrayLike) -> tuple[Floats, Tally]:
    """The distinct scores, lowest first, and the samples at each."""
    values, labels = measurable(scores, is_attack)
    # Sorting values is several times faster than finding the order of the samples.
    ranked, attacks = np.sort(values), np.sort(values.compress(labels))
    ends = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
    attack = np.bincount(np.searchsorted(ranked[ends], attacks), minlength=len(ends))
    return ranked[ends], Tally(np.diff(ends, prepend=-1) - attack, attack)


def _share_below(counts: Codes) -> Floats:
    running = np.concatenate([np.zeros_like(counts[..., :1]), counts.cumsum(axis=-1)], axis=-1)
    return running / running[..., -1:]


def _at(values: Floats, level: Codes) -> Floats:
    return np.take_along_axis(values, np.expand_dims(level, -1), axis=-1)[..., 0]
