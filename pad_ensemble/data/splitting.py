"""Making a val split where the data set has none."""

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Flags
from pad_ensemble.core.errors import PadError
from pad_ensemble.data.groups import group_codes, grouping
from pad_ensemble.data.manifest import attack_flags

VAL_SHARE = 0.2
# Past this size, val would cost more training data and time than its precision is worth.
MAX_VAL_SAMPLES = 40_000
DRAWS = 200


def choose_val(train: pd.DataFrame, seed: int) -> Flags:
    """Whole subjects, holding as near a fifth of each class as a seeded search finds. Row order plays no part."""
    groups, is_attack = group_codes(train), attack_flags(train)
    counts = np.column_stack([np.bincount(groups, weights=is_class) for is_class in (~is_attack, is_attack)])
    shares = counts / counts.sum(axis=0).clip(min=1)
    wanted = min(VAL_SHARE, MAX_VAL_SAMPLES / len(train))

    rng = np.random.default_rng(seed)
    best_miss, best = np.inf, None
    for _ in range(DRAWS if len(counts) < 10_000 else 3):
        order = rng.permutation(len(counts))
        taken = shares[order].cumsum(axis=0)
        both_sides_have_both_classes = ((taken > 0) & (taken < 1 - 1e-9)).all(axis=1)
        misses = np.where(both_sides_have_both_classes, np.abs(taken - wanted).sum(axis=1), np.inf)
        if misses.min() < best_miss:
            best_miss, best = misses.min(), order[: misses.argmin() + 1]
    if best is None:
        unit = f"{grouping(train)}s"
        raise PadError(
            f"A val split cannot be made: it takes at least two {unit} with live samples and two with attacks. "
            "Add more, or name a val split yourself."
        )
    return np.isin(groups, best)
