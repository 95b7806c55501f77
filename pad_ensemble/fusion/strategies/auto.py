"""The simple rule, unless cross-validation on val shows that learnt weights make clearly fewer errors."""

from collections.abc import Callable
from functools import partial

import numpy as np
from pydantic import Field

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.core.errors import first_few
from pad_ensemble.fusion.error_counts import clearly_fewer, errors_near
from pad_ensemble.fusion.sampling import held_out_folds
from pad_ensemble.fusion.scores import rows_of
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
        folds = held_out_folds(problem.val.is_attack, problem.val.subjects)
        candidates = partial(self._candidates, problem, _errors_by_fold(problem, folds))
        errors = _held_out_errors(problem, folds, candidates)
        chosen = EQUAL if errors else DAMPED
        for name in errors:
            if clearly_fewer(errors[name], errors[chosen], self.evidence):
                chosen = name
        weights = candidates(np.ones(len(problem.val.scores), dtype=bool))[chosen]
        notes = _reasons(chosen, errors)
        if chosen in (EQUAL, DAMPED):
            weak = first_few(member for member, weight in zip(members, weights, strict=True) if weight < weights.max())
            notes.append(f"Far weaker members count for less: {weak}." if weak else "Every member has the same weight.")
        return MemberWeights.of(members, weights), notes

    def _candidates(self, problem: Problem, by_fold: list[tuple[Flags, Floats]], rows: Flags) -> dict[str, Floats]:
        values, is_attack, metric = rows_of(problem.samples.values, rows), problem.val.is_attack[rows], problem.metric
        # Where subjects are known, the median fold counts, so that one odd camera decides nothing.
        rates = [own for fold, own in by_fold if rows[fold].all()] or [_error_rates(values, is_attack)]
        member_errors = np.median(rates, axis=0) * len(values)
        tolerated = self.weak_ratio * (member_errors.min() + self.weak_allowance)
        damped = as_shares(tolerated / np.maximum(member_errors, tolerated))
        stacked = as_shares(self.stack(values, is_attack)[0])
        # Merit judges each member alone, so one odd subject cannot bend it as it bends a joint fit.
        merit = as_shares(np.array([1 + errors_near(column, is_attack, metric) for column in values.T]) ** -2)
        return {EQUAL: as_shares(np.ones_like(damped)), DAMPED: damped, BLEND: (stacked + merit) / 2, STACK: stacked}


def _held_out_errors(
    problem: Problem, folds: list[Flags], candidates: Callable[[Flags], dict[str, Floats]]
) -> dict[str, float]:
    """Each candidate's errors on rows that its weights were not fitted on. Empty where val is too small."""
    values, fused = problem.samples.values, dict[str, Floats]()
    for held_out in folds:
        for name, weights in candidates(~held_out).items():
            fused.setdefault(name, np.empty(len(values)))[held_out] = (values @ weights)[held_out]
    return {name: errors_near(scores, problem.val.is_attack, problem.metric) for name, scores in fused.items()}


def _errors_by_fold(problem: Problem, folds: list[Flags]) -> list[tuple[Flags, Floats]]:
    """The folds of subjects that have both classes, each with the members' error rates in it."""
    values, is_attack = problem.samples.values, problem.val.is_attack
    usable = [fold for fold in folds if problem.val.subjects is not None and 0 < is_attack[fold].mean() < 1]
    return [(fold, _error_rates(rows_of(values, fold), is_attack[fold])) for fold in usable]


def _error_rates(values: Floats, is_attack: Flags) -> Floats:
    return np.array([eer(column, is_attack) for column in values.T])


def _reasons(chosen: str, errors: dict[str, float]) -> list[str]:
    if not errors:
        return [f"Chose {DAMPED}: val is too small to cross-validate."]
    why = "learnt weights did not make clearly fewer errors" if chosen == EQUAL else "it made clearly fewer errors"
    counts = ", ".join(f"{count:,.1f} for {name}" for name, count in errors.items())
    return [f"Chose {chosen}: {why} on held-out folds of val.", f"Held-out errors near the operating point: {counts}."]


STRATEGY = Auto
