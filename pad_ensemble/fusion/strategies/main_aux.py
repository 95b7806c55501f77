"""A main member whose score stands unless the auxiliaries, or the lack of any confidence, overrule it."""

from dataclasses import dataclass
from itertools import product
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from pad_ensemble.core.arrays import Codes, Flags, Floats
from pad_ensemble.fusion.normalisers import Normalised, Normaliser, fit_normalisers
from pad_ensemble.fusion.scores import weighted_sum
from pad_ensemble.fusion.strategy import Problem, Rule, Strategy

BRANCHES = ("hard case", "auxiliary override", "agreement", "main score")
HARD_CASE, OVERRIDE, AGREEMENT, MAIN_SCORE = range(len(BRANCHES))
HARD_CASE_SCORE = 0.1
# Samples that the rule gives one value spread over this width, in order of their mean calibrated logit.
BAND = 1e-6

# How far a normalised score lies from the nearer of 0 and 1.
Doubt = Annotated[float, Field(gt=0, lt=0.5)]


def _doubts(scores: Floats) -> Floats:
    return np.minimum(scores, 1 - scores)


@dataclass(frozen=True)
class _Votes:
    """All that the rule needs to know of each sample, whatever the thresholds."""

    main_score: Floats
    least_doubt: Floats
    auxiliary_doubt: Floats
    auxiliary_says_attack: Flags
    all_agree: Flags
    order: Floats

    @classmethod
    def of(cls, samples: Normalised, main: str, calibrations: dict[str, Normaliser]) -> Self:
        scores, main_column = samples.as_probability(samples.values), samples.members.index(main)
        doubts, says_attack = _doubts(scores), scores >= 0.5
        least_doubt = doubts.min(axis=1)
        doubts[:, main_column] = np.inf
        auxiliary_doubt = doubts.min(axis=1)
        logits = Normalised.of(samples.scores, samples.members, calibrations).values if calibrations else samples.values
        mean_logit = weighted_sum(logits, np.full(len(samples.members), 1 / len(samples.members)))
        return cls(
            main_score=scores[:, main_column],
            least_doubt=least_doubt,
            auxiliary_doubt=auxiliary_doubt,
            # Where the most confident auxiliaries conflict exactly, attack wins.
            auxiliary_says_attack=(says_attack & (doubts == auxiliary_doubt[:, None])).any(axis=1),
            all_agree=says_attack.min(axis=1) == says_attack.max(axis=1),
            order=0.5 + np.arctan(mean_logit / 8) / np.pi,
        )

    def branches(self, near: float, confident: float) -> Codes:
        tests = [self.least_doubt > near, self.auxiliary_doubt <= confident, self.all_agree]
        return np.select(tests, [HARD_CASE, OVERRIDE, AGREEMENT], MAIN_SCORE)

    def fused(self, branches: Codes, exact: bool) -> Floats:
        taken = [branches == branch for branch in (HARD_CASE, OVERRIDE, AGREEMENT)]
        literal = np.select(
            taken, [HARD_CASE_SCORE, self.auxiliary_says_attack, self.main_score >= 0.5], self.main_score
        )
        return literal if exact else literal + BAND * (self.order - literal)


class MainAuxRule(Rule):
    main: str
    auxiliaries: tuple[str, ...]
    near: Doubt
    confident: Doubt
    exact: bool
    # For the order within a band. Empty where the normalised scores are calibrated logits already.
    calibrations: dict[str, Normaliser]

    def apply(self, samples: Normalised) -> Floats:
        votes = _Votes.of(samples, self.main, self.calibrations)
        return votes.fused(votes.branches(self.near, self.confident), self.exact)

    def shares(self) -> dict[str, float]:
        return {self.main: 1.0} | dict.fromkeys(self.auxiliaries, 0.0)

    def branch_counts(self, samples: Normalised) -> dict[str, int]:
        branches = _Votes.of(samples, self.main, self.calibrations).branches(self.near, self.confident)
        return dict(zip(BRANCHES, np.bincount(branches, minlength=len(BRANCHES)).tolist(), strict=True))

    def may_be_hard(self, samples: Normalised) -> Flags:
        return _doubts(samples.as_probability(samples.values)).min(axis=1) > self.near


class MainAux(Strategy):
    rule_type = MainAuxRule
    needs_chosen_members = True

    exact: bool
    # The values to try for each threshold. The earlier wins a tie.
    near: tuple[Doubt, ...] = Field(min_length=1)
    confident: tuple[Doubt, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _keep_every_branch_possible(self) -> Self:
        if max(self.confident) >= min(self.near):
            raise ValueError("Every value of 'confident' must be below every value of 'near'.")
        return self

    def fit(self, problem: Problem) -> tuple[Rule, list[str]]:
        main = problem.best_member()
        calibrations = {} if problem.samples.are_logits else fit_normalisers("logit", problem.val)
        votes = _Votes.of(problem.samples, main, calibrations)

        def unused_branches_then_cost(thresholds: tuple[float, float]) -> tuple[int, float]:
            branches = votes.branches(*thresholds)
            unused = len(BRANCHES) - int(np.count_nonzero(np.bincount(branches)))
            return unused, problem.metric.cost(votes.fused(branches, self.exact), problem.val.is_attack)

        near, confident = min(product(self.near, self.confident), key=unused_branches_then_cost)
        rule = MainAuxRule(
            main=main,
            auxiliaries=tuple(member for member in problem.val.members if member != main),
            near=near,
            confident=confident,
            exact=self.exact,
            calibrations=calibrations,
        )
        notes = [
            f"The main member is {main}, the best by {problem.metric} on val.",
            f"After normalising, a sample with no member within {near:g} of 0 or 1 is a hard case. "
            f"An auxiliary within {confident:g} of 0 or 1 overrides the main member.",
        ]
        if self.exact:
            notes.append("Scores of exactly 0, 0.1 and 1 tie, and ties can take TPR@FPR to 0.")
        return rule, notes


STRATEGY = MainAux
