"""Forward selection with replacement: a member's weight is how often it was picked."""

import numpy as np
from pydantic import Field

from pad_ensemble.fusion.objective import Objective
from pad_ensemble.fusion.strategy import Problem, Rule, Strategy
from pad_ensemble.fusion.weights import MemberWeights


class Greedy(Strategy):
    rule_type = MemberWeights

    rounds: int = Field(ge=1, le=10_000)

    def fit(self, problem: Problem) -> tuple[Rule, list[str]]:
        objective = Objective(problem.samples.values, problem.val.is_attack, problem.metric)
        picks = best_picks = np.zeros(objective.width)
        best_cost = np.inf
        for _ in range(self.rounds):
            candidates = picks + np.eye(objective.width)
            # Rounding leaves no choice to float noise.
            costs = objective(candidates).round(14)
            picks = candidates[costs.argmin()]
            if costs.min() < best_cost:
                best_picks, best_cost = picks, costs.min()
        note = (
            f"Each round added the member that helped {problem.metric} on val most. "
            f"Round {best_picks.sum():.0f} of {self.rounds} was the best, "
            f"with {np.count_nonzero(best_picks)} of {objective.width} members."
        )
        return MemberWeights.of(problem.val.members, best_picks), [note]


STRATEGY = Greedy
