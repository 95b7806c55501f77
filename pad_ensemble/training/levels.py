"""How the raw values of a plane map to 0-1. A member learns this from train and keeps it."""

from collections.abc import Iterable

import numpy as np

from pad_ensemble.datasets.store import PixelStore
from pad_ensemble.errors import PadError
from pad_ensemble.views.settings import Levels

IMAGES_SAMPLED = 200
FAILED_READING = 65535


def measure_levels(store: PixelStore, planes: Iterable[str], split: str) -> dict[str, Levels]:
    """White is 255 for 8 bits. For 16 it is the 99th percentile of train, since sensors use little of their range."""
    levels = {}
    for plane in planes:
        if bit_depth(store, plane, split) == 8:
            levels[plane] = Levels(bits=8, white=255)
            continue
        rows = np.flatnonzero(store.holds(plane))
        sampled = rows[:: max(len(rows) // IMAGES_SAMPLED, 1)].tolist()
        values = np.concatenate([store.faces(row, [plane])[plane].tight()[::2, ::2, 0].ravel() for row in sampled])
        readings = values[(values > 0) & (values < FAILED_READING)]
        levels[plane] = Levels(bits=16, white=float(np.percentile(readings, 99)) if len(readings) else 1)
    return levels


def bit_depth(store: PixelStore, plane: str, split: str) -> int:
    depths = np.unique(store.field(plane, "bytes_per_value")[store.holds(plane)])
    if len(depths) > 1:
        raise PadError(f"The {plane} images of {split} are a mix of 8 and 16 bits. Save them all the same way.")
    return 8 * int(depths[0])
