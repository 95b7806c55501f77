"""The rule that most strategies share: one weight per member."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import NonNegativeFloat, PositiveFloat

from pad_ensemble.core.arrays import Floats
from pad_ensemble.fusion.normalisers import Normalised
from pad_ensemble.fusion.scores import weighted_sum
from pad_ensemble.fusion.strategy import Rule
from pad_ensemble.metrics import probability

# The share of the plain mean in every weighted mean. It orders the samples on which the weighted members tie.
TRACE = 1e-6


class MemberWeights(Rule):
    """A weighted mean of the normalised scores. A mean of logits is also scaled by `gain` and moved by `offset`."""

    weights: dict[str, NonNegativeFloat]
    gain: PositiveFloat = 1
    offset: float = 0

    @classmethod
    def of(cls, members: tuple[str, ...], weights: Floats, gain: float = 1, offset: float = 0) -> Self:
        return cls(weights=dict(zip(members, as_shares(weights).tolist(), strict=True)), gain=gain, offset=offset)

    def apply(self, samples: Normalised) -> Floats:
        mean = weighted_mean(samples.values, [self.weights[member] for member in samples.members])
        return probability(self.gain * mean + self.offset) if samples.are_logits else mean

    def shares(self) -> dict[str, float]:
        return dict(self.weights)


def as_shares(weights: Floats) -> Floats:
    """Weights scaled to sum to 1 along the last axis. All zeros count as equal weights."""
    weights = np.where(weights.any(axis=-1, keepdims=True), weights, 1)
    return weights / weights.sum(axis=-1, keepdims=True)


def weighted_mean(values: Floats, weights: ArrayLike) -> Floats:
    return weighted_sum(values, (1 - TRACE) * as_shares(np.asarray(weights, dtype=float)) + TRACE / values.shape[1])
