"""One weight per member, searched for the best figure on val."""

from pad_ensemble.fusion.objective import Objective
from pad_ensemble.fusion.strategy import Problem, Rule
from pad_ensemble.fusion.swarm import SwarmStrategy
from pad_ensemble.fusion.weights import MemberWeights


class Weighted(SwarmStrategy):
    rule_type = MemberWeights

    def fit(self, problem: Problem) -> tuple[Rule, list[str]]:
        weights = self.search(Objective(problem.samples.values, problem.val.is_attack, problem.metric), problem.seed)
        note = f"A particle swarm chose the members' weights for the best {problem.metric} on val."
        return MemberWeights.of(problem.val.members, weights), [note]


STRATEGY = Weighted
