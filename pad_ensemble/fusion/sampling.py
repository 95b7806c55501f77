"""Which rows of val go where: their standard order, the folds, and the thinning of a very large val."""

import numpy as np

from pad_ensemble.core.arrays import Codes, Flags, evenly_spaced
from pad_ensemble.fusion.scores import ValScores, weighted_sum
from pad_ensemble.metrics.folds import grouped_folds

FOLDS = 5
_GOLDEN_RATIO_HASH = np.uint64(0x9E3779B97F4A7C15)


def in_standard_order(val: ValScores) -> ValScores:
    """Members by name and rows by a hash of their scores, so that the order they came in decides nothing.

    Where subjects cannot make the folds, the rows stay put: their order is the only sign of which belong together.
    """
    val = val.only(sorted(val.members))
    if val.subjects is None or _subject_folds(val.is_attack, val.subjects) is None:
        return val
    hashes = weighted_sum(val.scores, 1 / np.sqrt(2 + np.arange(len(val.members)))).view(np.uint64) * _GOLDEN_RATIO_HASH
    return val.rows(np.lexsort([val.subjects, val.is_attack, hashes]))


def held_out_folds(is_attack: Flags, subjects: Codes | None) -> list[Flags]:
    """Masks that hold out each row once and leave both classes to fit on; no masks where val is too small.

    Folds hold whole subjects if they can. Otherwise each is a block of neighbouring rows from each class.
    """
    if min(is_attack.sum(), (~is_attack).sum()) < FOLDS:
        return []
    folds = None if subjects is None else _subject_folds(is_attack, subjects)
    if folds is None:
        folds = np.empty(len(is_attack), dtype=np.int64)
        for in_class in (is_attack, ~is_attack):
            folds[in_class] = np.arange(in_class.sum()) * FOLDS // in_class.sum()
    return [folds == fold for fold in range(folds.max() + 1)]


def thinned(is_attack: Flags, most_per_class: int) -> Codes:
    """The rows that remain when a class with too many keeps an evenly spaced share."""
    classes = np.flatnonzero(is_attack), np.flatnonzero(~is_attack)
    return np.sort(np.concatenate([rows[evenly_spaced(len(rows), most_per_class)] for rows in classes]))


def _subject_folds(is_attack: Flags, subjects: Codes) -> Codes | None:
    """None if one fold would hold all of a class."""
    folds = grouped_folds(is_attack, subjects, FOLDS)
    return folds if np.ptp(folds[is_attack]) and np.ptp(folds[~is_attack]) else None
