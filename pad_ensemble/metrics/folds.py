"""Dealing groups, such as people, out to folds.

scikit-learn's StratifiedGroupKFold does the same job, but loops over the groups in Python. See docs/architecture.md.
"""

import numpy as np

from pad_ensemble.core.arrays import Codes, Flags


def grouped_folds(is_attack: Flags, groups: Codes, count: int) -> Codes:
    """Each row's fold. Groups are dealt in order of their share of attacks, then of size, then of their first row."""
    _, first_rows, codes, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    attack_share = np.bincount(codes, weights=is_attack) / sizes
    return (np.lexsort([first_rows, sizes, attack_share]).argsort() % count)[codes]
