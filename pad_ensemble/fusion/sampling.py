"""Which rows of val go where: their standard order, the folds, and the thinning of a very large val."""

import numpy as np

from pad_ensemble.core.arrays import Codes, Flags, evenly_spaced
from pad_ensemble.fusion.scores import ValScores, weighted_sum
from pad_ensemble.metrics.folds import grouped_folds

FOLDS, REPEATS = 5, 3
MOST_ROWS_TO_REPEAT = 20_000
_GOLDEN_RATIO_HASH = np.uint64(0x9E3779B97F4A7C15)


def standard_order(val: ValScores) -> Codes:
    """The rows by a hash of their scores, so that the order they came in decides nothing. Members are in order of name.

    Where subjects cannot make the folds, the rows stay put: their order is the only sign of which belong together.
    """
    if val.subjects is None or _subject_folds(val.is_attack, val.subjects) is None:
        return np.arange(len(val.scores))
    hashes = weighted_sum(val.scores, 1 / np.sqrt(2 + np.arange(len(val.members)))).view(np.uint64) * _GOLDEN_RATIO_HASH
    return np.lexsort([val.subjects, val.is_attack, hashes])


def held_out_folds(is_attack: Flags, subjects: Codes | None, repeat: int = 0) -> list[Flags]:
    """Masks that hold out each row once and leave both classes to fit on; no masks where val is too small.

    Folds hold whole subjects if they can. Otherwise each is a block of neighbouring rows from each class. Each `repeat`
    cuts them elsewhere.
    """
    if min(is_attack.sum(), (~is_attack).sum()) < FOLDS:
        return []
    folds = None if subjects is None else _subject_folds(is_attack, subjects)
    if folds is None:
        folds = np.empty(len(is_attack), dtype=np.int64)
        for in_class in (is_attack, ~is_attack):
            size = in_class.sum()
            folds[in_class] = np.roll(np.arange(size) * FOLDS // size, repeat * size // (FOLDS * REPEATS))
    elif repeat and subjects is not None and (others := _subject_folds(is_attack, subjects, repeat)) is not None:
        folds = others
    return [folds == fold for fold in np.flatnonzero(np.bincount(folds))]


def repeats_for(val: ValScores) -> int:
    """With many rows the cut hardly matters, and with a subject to each fold there is only one."""
    has_one_cut = val.subjects is not None and 1 < len(np.unique(val.subjects)) <= FOLDS
    return 1 if has_one_cut or len(val.scores) > MOST_ROWS_TO_REPEAT else REPEATS


def thinned(is_attack: Flags, most_per_class: int) -> Codes:
    """The rows that remain when a class with too many keeps an evenly spaced share."""
    classes = np.flatnonzero(is_attack), np.flatnonzero(~is_attack)
    return np.sort(np.concatenate([rows[evenly_spaced(len(rows), most_per_class)] for rows in classes]))


def _subject_folds(is_attack: Flags, subjects: Codes, repeat: int = 0) -> Codes | None:
    """None if one fold would hold all of a class."""
    folds = grouped_folds(is_attack, subjects, FOLDS, repeat)
    return folds if np.ptp(folds[is_attack]) and np.ptp(folds[~is_attack]) else None
