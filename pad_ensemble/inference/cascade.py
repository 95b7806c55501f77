"""Running cheap members first, and stopping where the others are unlikely to change the decision.

After each member, a straight line fitted on val estimates the logits of those still to run. A sample stops if the
fusion reaches the same decision with all of them at the low end of the estimate as at the high end.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pad_ensemble.core.arrays import Codes, Flags, Floats
from pad_ensemble.fusion import FittedFusion
from pad_ensemble.metrics import logit, probability

# The share of val whose fused score lies between the two ends.
COVERAGE = 0.99
# How far the ends lie from the estimate, in standard errors: the first of these that gives the coverage.
REACHES = np.arange(1, 6.01, 0.25)
# New people are harder to foresee than those the lines were fitted on, so the ends then move out by this factor.
WIDENING = 2
# Fewer samples of val than this, for each coefficient of a line, tell too little of its errors.
SAMPLES_PER_COEFFICIENT = 10


@dataclass(frozen=True)
class Exit:
    """The chance to stop once the members in the columns `known` have run."""

    fusion: FittedFusion
    known: list[int]
    # From a 1 and the known logits to the logit of every member, and each one's standard error.
    coefficients: Floats
    errors: Floats
    reach: float

    @classmethod
    def fit(cls, fusion: FittedFusion, known: list[int], val: Floats) -> Self | None:
        """None where val is too small, or where the known members tell too little of the others."""
        if len(val) < SAMPLES_PER_COEFFICIENT * (len(known) + 1):
            return None
        inputs, fused = _line_inputs(val[:, known]), fusion.apply(val)
        coefficients = np.linalg.pinv(inputs) @ logit(val)
        errors = (logit(val) - inputs @ coefficients).std(axis=0, ddof=inputs.shape[1])
        for reach in REACHES.tolist():
            ends = cls(fusion, known, coefficients, errors, reach).estimates(val)
            if np.mean((ends.min(axis=0) <= fused) & (fused <= ends.max(axis=0))) >= COVERAGE:
                return cls(fusion, known, coefficients, errors, WIDENING * reach)
        return None

    def estimates(self, scores: Floats) -> Floats:
        """Three rows of fused scores: with the other members at their low end, as expected, and at their high end."""
        expected = _line_inputs(scores[:, self.known]) @ self.coefficients
        tables = [probability(expected + side * self.reach * self.errors) for side in (-1, 0, 1)]
        for table in tables:
            table[:, self.known] = scores[:, self.known]
        return np.array([self.fusion.apply(table) for table in tables])

    def taken(self, scores: Floats, threshold: float) -> tuple[Flags, Floats]:
        """Which samples stop here, and the fused score that is expected of each."""
        estimates = self.estimates(scores)
        is_attack = estimates >= threshold
        doubtful = self.fusion.may_be_hard([self.fusion.members[each] for each in self.known], scores[:, self.known])
        return (is_attack == is_attack[0]).all(axis=0) & ~doubtful, estimates[1]


@dataclass(frozen=True)
class Cascade:
    """The exits do not depend on the threshold, so they hold for any operating point."""

    fusion: FittedFusion
    # Columns of the fusion's members in the order they run, each with the exit that follows it.
    stages: list[tuple[int, Exit | None]]

    @classmethod
    def fit(cls, fusion: FittedFusion, val: Floats, costs: Sequence[float]) -> Self:
        order: list[int] = np.argsort(costs, kind="stable").tolist()
        exits = [Exit.fit(fusion, order[:count], val) for count in range(1, len(order))]
        return cls(fusion, list(zip(order, [*exits, None], strict=True)))

    def run(self, score: Callable[[int, Codes], Floats], count: int, threshold: float) -> tuple[Floats, Floats]:
        """The fused scores, and the members' with NaN where one did not run. `score` takes a column and rows."""
        fused, scores = np.empty(count), np.full((count, len(self.stages)), np.nan)
        rows = np.arange(count)
        for column, way_out in self.stages:
            scores[rows, column] = score(column, rows)
            if way_out:
                stops, fused[rows] = way_out.taken(scores[rows], threshold)
                rows = rows[~stops]
            if not len(rows):
                return fused, scores
        fused[rows] = self.fusion.apply(scores[rows])
        return fused, scores

    def replay(self, scores: Floats, threshold: float) -> tuple[Floats, Floats]:
        """What `run` gives on samples whose member scores are all known already."""
        return self.run(lambda column, rows: scores[rows, column], len(scores), threshold)


def _line_inputs(scores: Floats) -> Floats:
    return np.column_stack([np.ones(len(scores)), logit(scores)])
