"""How far some scores lie from held-out ones, where their labels are not known."""

import math

import numpy as np

from pad_ensemble.core.arrays import Flags, Floats, evenly_spaced

MOST_SAMPLES, LEVELS, MIXES = 5000, 200, 51
# Kolmogorov and Smirnov's factor: by chance alone, one pair of samples in twenty differs by more.
BY_CHANCE = 1.36


def shift(scores: Floats, held_out: Floats, is_attack: Flags) -> float:
    """The share of `scores` that no mix of the held-out classes accounts for, less what chance would give.

    It is the largest gap between their cumulative distributions, under the mix that makes that smallest. So a test set
    with more attacks is not shifted, and one of another camera usually is.
    """
    own, live, attack = (
        np.sort(each[evenly_spaced(len(each), MOST_SAMPLES)])
        for each in (scores, held_out[~is_attack], held_out[is_attack])
    )
    levels = np.concatenate([each[evenly_spaced(len(each), LEVELS)] for each in (own, live, attack)])
    own_below, live_below, attack_below = (
        np.searchsorted(each, levels, side="right") / len(each) for each in (own, live, attack)
    )
    mixes = np.linspace(0, 1, MIXES)[:, None]
    gap = np.abs(own_below - mixes * attack_below - (1 - mixes) * live_below).max(axis=1).min()
    return max(float(gap) - BY_CHANCE * math.sqrt(1 / len(own) + 1 / (len(live) + len(attack))), 0)
