"""The arrays that metrics take, and the check that they can be measured."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pad_ensemble.errors import PadError

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.int64]
Words = NDArray[np.str_]


def measurable(scores: ArrayLike, is_attack: ArrayLike) -> tuple[Floats, Flags]:
    """The two as arrays, once it is sure that each label has a finite score and that both classes occur."""
    values, labels = np.asarray(scores, dtype=np.float64), np.asarray(is_attack, dtype=bool)
    if values.ndim != 1 or values.shape != labels.shape:
        raise PadError(f"Scores of shape {values.shape} do not match {labels.size:,} labels. Give one score per label.")
    if broken := np.count_nonzero(~np.isfinite(values)):
        raise PadError(f"{broken:,} of {len(values):,} scores are NaN or infinite. Score those samples again.")
    require_both_classes(labels, "The split")
    return values, labels


def evenly_spaced(count: int, most: int) -> Codes:
    """All of `count` places, or `most` of them at equal steps."""
    taken = min(count, most)
    return np.arange(taken) * count // max(taken, 1)


def require_both_classes(is_attack: Flags, what: str) -> None:
    if is_attack.all() or not is_attack.any():
        missing = "live" if is_attack.all() else "attack"
        raise PadError(f"{what} has no {missing} samples, and error rates need both classes. Add some to it.")
