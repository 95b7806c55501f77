"""Dealing groups, such as people, out to folds.

scikit-learn's StratifiedGroupKFold does the same job, but loops over the groups in Python. See docs/extending.md.
"""

import numpy as np

from pad_ensemble.core.arrays import Codes, Flags


def grouped_folds(is_attack: Flags, groups: Codes, count: int, repeat: int = 0) -> Codes:
    """Each row's fold. Groups are dealt in order of their share of attacks, then of size, then of their first row.

    Each `repeat` after the first deals every round of groups in another order.
    """
    _, first_rows, codes, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    attack_share = np.bincount(codes, weights=is_attack) / sizes
    rounds = np.tile(np.arange(count), (len(sizes) // count + 1, 1))
    turns = np.random.default_rng(repeat).permuted(rounds, axis=1) if repeat else rounds
    return turns.ravel()[np.lexsort([first_rows, sizes, attack_share]).argsort()][codes]
