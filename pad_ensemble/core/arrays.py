"""The kinds of array that pass between packages."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.int64]
Words = NDArray[np.str_]


def evenly_spaced(count: int, most: int) -> Codes:
    """All of `count` places, or `most` of them at equal steps."""
    taken = min(count, most)
    return np.arange(taken) * count // max(taken, 1)
