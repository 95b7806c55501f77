"""Regularised logistic regression on the members' scores."""

from pad_ensemble.fusion.stacking import StackingStrategy
from pad_ensemble.fusion.strategy import Problem, Rule
from pad_ensemble.fusion.weights import MemberWeights


class Stack(StackingStrategy):
    rule_type = MemberWeights

    def fit(self, problem: Problem) -> tuple[Rule, list[str]]:
        weights, offset = self.stack(problem.samples.values, problem.val.is_attack)
        note = f"Logistic regression on val chose the weights, pulled towards equal with shrinkage {self.shrinkage:g}."
        return MemberWeights.of(problem.val.members, weights, weights.sum(), offset), [note]


STRATEGY = Stack
