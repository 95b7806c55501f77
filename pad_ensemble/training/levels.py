"""How the raw values of a modality map to 0-1. A member learns this from train and keeps it."""

from collections.abc import Iterable

import numpy as np

from pad_ensemble.core.arrays import evenly_spaced
from pad_ensemble.data.store import Store
from pad_ensemble.imaging.views import Levels

IMAGES_SAMPLED = 200
FAILED_READING = 65535


def measure_levels(store: Store, modalities: Iterable[str], split: str) -> dict[str, Levels]:
    """White is 255 for 8 bits. For 16 it is the 99th percentile of train, since sensors use little of their range."""
    levels = {}
    for modality in modalities:
        if store.bit_depth(modality, split) == 8:
            levels[modality] = Levels(bits=8, white=255)
            continue
        rows = np.flatnonzero(store.holds(modality))
        sampled = rows[evenly_spaced(len(rows), IMAGES_SAMPLED)].tolist()
        values = np.concatenate(
            [store.faces(row, [modality])[modality].tight()[::2, ::2, 0].ravel() for row in sampled]
        )
        readings = values[(values > 0) & (values < FAILED_READING)]
        levels[modality] = Levels(bits=16, white=float(np.percentile(readings, 99)) if len(readings) else 1)
    return levels
