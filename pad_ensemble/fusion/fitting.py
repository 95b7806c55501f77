"""Fitting a recipe on val: on all of it, fold by fold, and with each member left out."""

from collections.abc import Sequence

import numpy as np

from pad_ensemble.core.arrays import Codes, Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.fusion.choosing import chosen_members
from pad_ensemble.fusion.fitted import FittedFusion
from pad_ensemble.fusion.normalisers import Normalised, fit_normalisers
from pad_ensemble.fusion.recipe import FusionRecipe
from pad_ensemble.fusion.sampling import held_out_folds, repeats_for, standard_order, thinned
from pad_ensemble.fusion.scores import ValScores
from pad_ensemble.fusion.strategy import Problem
from pad_ensemble.metrics import Metric
from pad_ensemble.metrics.arrays import require_both_classes

# More rows than this cost time and hardly move a few dozen weights.
MOST_PER_CLASS = 100_000


def fit_fusion(
    recipe: FusionRecipe, val: ValScores, metric: Metric, seed: int = 0, choose: bool = False
) -> FittedFusion:
    """With `choose`, a strategy that needs it gets only some of the members."""
    return _Fitter(recipe, _fusable(val)[0], metric, seed).fit(val.members, choose)


def out_of_fold(
    recipe: FusionRecipe, val: ValScores, metric: Metric, seed: int = 0, choose: bool = False
) -> Floats | None:
    """repeats x samples: each sample's score from a fusion fitted without its fold. None if val is too small.

    Each fold's fusion has a scale of its own. So the scores are ranks within all of val, which use no label.
    """
    val, order = _fusable(val)
    ranks = np.empty((repeats_for(val), len(order)))
    for repeat, own in enumerate(ranks):
        if not (folds := held_out_folds(val.is_attack, val.subjects, repeat)):
            return None
        for held_out in folds:
            fusion = _Fitter(recipe, val.rows(~held_out), metric, seed).fit(val.members, choose)
            fused = fusion.apply(val.only(fusion.members).scores)
            own[order[held_out]] = np.searchsorted(np.sort(fused), fused[held_out]) / len(order)
    return ranks


def refit_without_each(recipe: FusionRecipe, val: ValScores, metric: Metric, seed: int = 0) -> dict[str, FittedFusion]:
    """For each member, the recipe fitted on the others. Empty where there is only one."""
    if len(val.members) == 1:
        return {}
    fitter = _Fitter(recipe, _fusable(val)[0], metric, seed)
    return {absent: fitter.fit([member for member in val.members if member != absent]) for absent in val.members}


def _fusable(val: ValScores) -> tuple[ValScores, Codes]:
    """Val in its standard order, and where each of its rows came from."""
    require_both_classes(val.is_attack, "Val")
    val = val.without_noise()
    if (val.scores == val.scores[0]).all():
        raise PadError(
            f"Scores on val are constant for every member ({first_few(val.members)}), so there is nothing to fuse. "
            "Train for longer, or add a member whose scores vary."
        )
    val = val.only(sorted(val.members))
    return val.rows(order := standard_order(val)), order


class _Fitter:
    """Fits the normalisers once, and then a rule for any choice of members."""

    def __init__(self, recipe: FusionRecipe, val: ValScores, metric: Metric, seed: int) -> None:
        self.recipe, self.metric, self.seed = recipe, metric, seed
        self.val = val.rows(thinned(val.is_attack, MOST_PER_CLASS))
        self.normalisers = fit_normalisers(recipe.normalise, self.val)
        kept, count = len(self.val.scores), len(val.scores)
        self.notes = [f"Fitted on {kept:,} samples spread evenly over val's {count:,}."] if kept < count else []

    def _fused_from(self, members: Sequence[str]) -> Floats:
        return self.fit(members).apply(self.val.only(members).scores)

    def fit(self, members: Sequence[str], choose: bool = False) -> FittedFusion:
        left_out: list[str] = []
        if choose and self.recipe.build().needs_chosen_members:
            kept, left_out = chosen_members(self.val.only(sorted(members)), self.metric, self._fused_from)
            members = [member for member in members if member in kept]
        val = self.val.only(sorted(members))
        normalisers = {member: self.normalisers[member] for member in members}
        problem = Problem(val, Normalised.of(val.scores, val.members, normalisers), self.metric, self.seed)
        rule, notes = self.recipe.build().fit(problem)
        if constant := [member for member, scores in zip(val.members, val.scores.T, strict=True) if not np.ptp(scores)]:
            notes.append(f"Members that tell nothing, being constant on val: {first_few(constant)}.")
        return FittedFusion(
            strategy=self.recipe.strategy,
            members=tuple(members),
            notes=(*left_out, *notes, *self.notes),
            rule=rule,
            normalisers=normalisers,
        )
