"""The kinds of array that pass between packages."""

from typing import cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.int64]
Words = NDArray[np.str_]


def as_floats(values: ArrayLike) -> Floats:
    """An array that is being traced into a graph (see `tracing`) stays one."""
    return cast(Floats, values) if hasattr(values, "traced_into") else np.asarray(values, dtype=np.float64)


def evenly_spaced(count: int, most: int) -> Codes:
    """All of `count` places, or `most` of them at equal steps."""
    taken = min(count, most)
    return np.arange(taken) * count // max(taken, 1)
