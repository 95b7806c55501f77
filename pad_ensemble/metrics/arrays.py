"""The check that scores and labels can be measured."""

import numpy as np
from numpy.typing import ArrayLike

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.core.errors import PadError


def measurable(scores: ArrayLike, is_attack: ArrayLike) -> tuple[Floats, Flags]:
    """The two as arrays, once it is sure that each label has a finite score and that both classes occur."""
    values, labels = np.asarray(scores, dtype=np.float64), np.asarray(is_attack, dtype=bool)
    if values.ndim != 1 or values.shape != labels.shape:
        raise PadError(f"Scores of shape {values.shape} do not match {labels.size:,} labels. Give one score per label.")
    if broken := np.count_nonzero(~np.isfinite(values)):
        raise PadError(f"{broken:,} of {len(values):,} scores are NaN or infinite. Score those samples again.")
    require_both_classes(labels, "The split")
    return values, labels


def require_both_classes(is_attack: Flags, what: str) -> None:
    if is_attack.all() or not is_attack.any():
        missing = "live" if is_attack.all() else "attack"
        raise PadError(f"{what} has no {missing} samples, and error rates need both classes. Add some to it.")
