"""Fusion of member scores: arrays in, arrays out. Scores are (samples, members) and higher means attack."""

from pad_ensemble.fusion.fitted import FittedFusion
from pad_ensemble.fusion.fitting import fit_fusion, out_of_fold, refit_without_each
from pad_ensemble.fusion.recipe import FusionRecipe
from pad_ensemble.fusion.scores import Scale, ValScores, check_direction, plain_mean

__all__ = [
    "FittedFusion",
    "FusionRecipe",
    "Scale",
    "ValScores",
    "check_direction",
    "fit_fusion",
    "out_of_fold",
    "plain_mean",
    "refit_without_each",
]
