"""Weighting after sorting: each sample's k highest scores are weighted by rank, whichever members gave them."""

import numpy as np
from pydantic import Field, NonNegativeFloat

from pad_ensemble.core.arrays import Floats
from pad_ensemble.fusion.normalisers import Normalised
from pad_ensemble.fusion.objective import Objective
from pad_ensemble.fusion.strategy import Problem, Rule
from pad_ensemble.fusion.swarm import SwarmStrategy
from pad_ensemble.fusion.weights import weighted_mean


class RankWeights(Rule):
    weights: tuple[NonNegativeFloat, ...] = Field(min_length=1)

    def apply(self, samples: Normalised) -> Floats:
        weights = np.pad(self.weights, (0, len(samples.members) - len(self.weights)))
        return samples.as_probability(weighted_mean(_highest_first(samples), weights))

    def shares(self) -> dict[str, float]:
        return {f"rank {rank}": weight for rank, weight in enumerate(self.weights, start=1)}


class PsoTopK(SwarmStrategy):
    rule_type = RankWeights
    needs_chosen_members = True

    k: int = Field(ge=1)

    def fit(self, problem: Problem) -> tuple[Rule, list[str]]:
        top = _highest_first(problem.samples)[:, : self.k]
        weights = self.search(Objective(top, problem.val.is_attack, problem.metric), problem.seed)
        notes = [
            f"Each sample's scores are sorted, highest first, and the top {len(weights)} weighted by rank. "
            f"A particle swarm chose the weights for the best {problem.metric} on val."
        ]
        if self.k > len(weights):
            notes.append(f"k = {self.k} is more than the number of members, so every score is used.")
        return RankWeights(weights=weights.tolist()), notes


def _highest_first(samples: Normalised) -> Floats:
    return np.sort(samples.values, axis=1)[:, ::-1]


STRATEGY = PsoTopK
