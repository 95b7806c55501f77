"""Fitting a recipe on val: on all of it, fold by fold, and with each member left out."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pad_ensemble.core.arrays import Codes, Flags, Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.threads import prefetched
from pad_ensemble.fusion.choosing import chosen_members
from pad_ensemble.fusion.fitted import FittedFusion
from pad_ensemble.fusion.normalisers import Normalised, fit_normalisers
from pad_ensemble.fusion.recipe import FusionRecipe
from pad_ensemble.fusion.sampling import held_out_folds, repeats_for, standard_order, thinned
from pad_ensemble.fusion.scores import ValScores, in_blocks
from pad_ensemble.fusion.strategy import Problem
from pad_ensemble.metrics import Metric
from pad_ensemble.metrics.arrays import require_both_classes

# More rows than this cost time and hardly move a few dozen weights.
MOST_PER_CLASS = 100_000
# Fits that only measure are many, so they take fewer.
MOST_TO_MEASURE = 8000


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

    def fused_without(held_out: Flags) -> Floats:
        rest = np.flatnonzero(~held_out)
        fitter = _Fitter(recipe, val.rows(rest[thinned(val.is_attack[rest], MOST_TO_MEASURE)]), metric, seed)
        fusion = fitter.fit(val.members, choose)
        return fusion.apply(val.only(fusion.members).scores)

    for repeat, own in enumerate(ranks):
        if not (folds := held_out_folds(val.is_attack, val.subjects, repeat)):
            return None
        for held_out, fused in _each_with(fused_without, folds):
            own[order[held_out]] = np.searchsorted(np.sort(fused), fused[held_out]) / len(order)
    return ranks


def refit_without_each(
    recipe: FusionRecipe, val: ValScores, metric: Metric, seed: int = 0
) -> Iterator[tuple[str | None, Floats]]:
    """Val's fused scores with all members (under None), and then with the recipe fitted without each in turn."""
    fitter = _Fitter(recipe, _fusable(val)[0], metric, seed, MOST_TO_MEASURE)
    blocks = [Normalised.of(block, val.members, fitter.normalisers) for block in in_blocks(val.scores)]

    def fused_without(absent: str | None) -> Floats:
        others = [member for member in sorted(val.members) if member != absent]
        rule = fitter.fit(others).rule
        return np.concatenate([rule.apply(block.only(others)) for block in blocks])

    absentees = [None, *(val.members if len(val.members) > 1 else ())]
    return _each_with(fused_without, absentees)


def _each_with[Item](fit: Callable[[Item], Floats], items: Sequence[Item]) -> Iterator[tuple[Item, Floats]]:
    """One fit on each core. The matrix library's own threads would only wait for each other."""
    from threadpoolctl import threadpool_limits  # The install that only predicts does without it.

    with threadpool_limits(1, "blas"):
        yield from zip(items, prefetched(fit, items), strict=True)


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

    def __init__(
        self, recipe: FusionRecipe, val: ValScores, metric: Metric, seed: int, most: int = MOST_PER_CLASS
    ) -> None:
        self.recipe, self.metric, self.seed = recipe, metric, seed
        self.val = val.rows(thinned(val.is_attack, most))
        self.normalisers = fit_normalisers(recipe.normalise, self.val)
        self.samples = Normalised.of(self.val.scores, self.val.members, self.normalisers)
        kept, count = len(self.val.scores), len(val.scores)
        self.notes = [f"Fitted on {kept:,} samples spread evenly over val's {count:,}."] if kept < count else []

    def _fused_from(self, members: Sequence[str]) -> Floats:
        return self.fit(members).rule.apply(self.samples.only(sorted(members)))

    def fit(self, members: Sequence[str], choose: bool = False) -> FittedFusion:
        left_out: list[str] = []
        if choose and self.recipe.build().needs_chosen_members:
            kept, left_out = chosen_members(self.val.only(sorted(members)), self.metric, self._fused_from)
            members = [member for member in members if member in kept]
        val = self.val.only(sorted(members))
        normalisers = {member: self.normalisers[member] for member in members}
        problem = Problem(val, self.samples.only(val.members), self.metric, self.seed)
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
