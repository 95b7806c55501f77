"""Regularised logistic regression on the members' scores."""

from pydantic import Field

from pad_ensemble.fusion.stacking import fit_stack
from pad_ensemble.fusion.strategy import Problem, Rule, Strategy
from pad_ensemble.fusion.weights import MemberWeights


class Stack(Strategy):
    rule_type = MemberWeights

    shrinkage: float = Field(ge=0, le=1e6)

    def fit(self, problem: Problem) -> tuple[Rule, list[str]]:
        weights, offset = fit_stack(problem.samples.values, problem.val.is_attack, self.shrinkage)
        note = f"Logistic regression on val chose the weights, pulled towards equal with shrinkage {self.shrinkage:g}."
        return MemberWeights.of(problem.val.members, weights, weights.sum(), offset), [note]


STRATEGY = Stack
