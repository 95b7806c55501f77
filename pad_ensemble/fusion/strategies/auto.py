"""The simple rule, unless cross-validation on val shows that learnt weights make clearly fewer errors."""

import numpy as np
from pydantic import Field

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.core.errors import first_few
from pad_ensemble.fusion.error_counts import clearly_fewer, errors_near
from pad_ensemble.fusion.sampling import held_out_folds
from pad_ensemble.fusion.scores import ValScores
from pad_ensemble.fusion.stacking import StackingStrategy
from pad_ensemble.fusion.strategy import Problem, Rule
from pad_ensemble.fusion.weights import MemberWeights, as_shares
from pad_ensemble.metrics import eer

# The candidates, from the one that trusts val least to the one that trusts it most.
EQUAL, DAMPED = "the simple mean", "a mean that damps weak members"
BLEND, STACK = "a blend of stacking and merit weights", "logistic stacking"


class Auto(StackingStrategy):
    rule_type = MemberWeights

    evidence: float = Field(ge=0)
    weak_ratio: float = Field(ge=1)
    weak_allowance: float = Field(gt=0)

    def fit(self, problem: Problem) -> tuple[Rule, list[str]]:
        members = problem.val.members
        if len(members) == 1:
            return MemberWeights.of(members, np.ones(1)), ["There is one member, so there is nothing to choose."]
        errors = self._held_out_errors(problem)
        chosen = EQUAL if errors else DAMPED
        for name in errors:
            if clearly_fewer(errors[name], errors[chosen], self.evidence):
                chosen = name
        weights = self._candidates(problem, np.ones(len(problem.val.scores), dtype=bool))[chosen]
        notes = _reasons(chosen, errors)
        if chosen in (EQUAL, DAMPED):
            weak = first_few(member for member, weight in zip(members, weights, strict=True) if weight < weights.max())
            notes.append(f"Far weaker members count for less: {weak}." if weak else "Every member has the same weight.")
        return MemberWeights.of(members, weights), notes

    def _candidates(self, problem: Problem, rows: Flags) -> dict[str, Floats]:
        val, metric = problem.val.rows(rows), problem.metric
        values, is_attack = problem.samples.values[rows], val.is_attack
        member_errors = _typical_errors(values, val)
        tolerated = self.weak_ratio * (member_errors.min() + self.weak_allowance)
        damped = as_shares(tolerated / np.maximum(member_errors, tolerated))
        stacked = as_shares(self.stack(values, is_attack)[0])
        # Merit judges each member alone, so one odd subject cannot bend it as it bends a joint fit.
        merit = as_shares(np.array([1 + errors_near(column, is_attack, metric) for column in values.T]) ** -2)
        return {EQUAL: as_shares(np.ones_like(damped)), DAMPED: damped, BLEND: (stacked + merit) / 2, STACK: stacked}

    def _held_out_errors(self, problem: Problem) -> dict[str, float]:
        """Each candidate's errors on rows that its weights were not fitted on. Empty where val is too small."""
        values, is_attack = problem.samples.values, problem.val.is_attack
        fused: dict[str, Floats] = {}
        for held_out in held_out_folds(is_attack, problem.val.subjects):
            for name, weights in self._candidates(problem, ~held_out).items():
                fused.setdefault(name, np.empty(len(values)))[held_out] = values[held_out] @ weights
        return {name: errors_near(scores, is_attack, problem.metric) for name, scores in fused.items()}


def _typical_errors(values: Floats, val: ValScores) -> Floats:
    """Each member's at the EER. Where subjects are known, the median fold counts, so one odd camera decides nothing."""
    folds = [] if val.subjects is None else held_out_folds(val.is_attack, val.subjects)
    parts: list[Flags | slice] = [fold for fold in folds if val.is_attack[fold].any() and not val.is_attack[fold].all()]
    rates = [[eer(column, val.is_attack[part]) for column in values[part].T] for part in parts or [slice(None)]]
    return np.median(rates, axis=0) * len(values)


def _reasons(chosen: str, errors: dict[str, float]) -> list[str]:
    if not errors:
        return [f"Chose {DAMPED}: val is too small to cross-validate."]
    why = "learnt weights did not make clearly fewer errors" if chosen == EQUAL else "it made clearly fewer errors"
    counts = ", ".join(f"{count:,.1f} for {name}" for name, count in errors.items())
    return [f"Chose {chosen}: {why} on held-out folds of val.", f"Held-out errors near the operating point: {counts}."]


STRATEGY = Auto
