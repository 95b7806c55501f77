"""The mean, for now."""

import numpy as np

from pad_ensemble.fusion.strategy import Problem, Rule, Strategy
from pad_ensemble.fusion.weights import MemberWeights


class Auto(Strategy):
    rule_type = MemberWeights

    def fit(self, problem: Problem) -> tuple[Rule, list[str]]:
        members = problem.val.members
        return MemberWeights.of(members, np.ones(len(members))), ["Every member has the same weight."]


STRATEGY = Auto
