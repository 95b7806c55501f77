"""Several patches from each decode, for images that are not stored. They are dealt out through a shuffle buffer."""

import threading
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import DTypeLike

from pad_ensemble.core.arrays import Codes
from pad_ensemble.core.threads import prefetched
from pad_ensemble.data.store import Store
from pad_ensemble.imaging.crops import training_patches
from pad_ensemble.imaging.faces import Pixels
from pad_ensemble.imaging.views import Views
from pad_ensemble.training.sampling import BalancedSampler

MOST_PATCHES = 32
# A run still comes to each image about this often, so a short one on many images takes fewer patches from each.
FEWEST_VISITS = 2
BUFFER_BYTES, FEWEST_IMAGES, MOST_IMAGES = 128 << 20, 256, 1024
IMAGES_PER_TASK = 32


def patches_per_decode(epochs: float) -> int:
    return min(max(int(epochs / FEWEST_VISITS), 1), MOST_PATCHES)


class PatchBuffer:
    """Each filling depends only on the seed and on its number, so a resumed run sees the same patches."""

    def __init__(
        self,
        store: Store,
        sampler: BalancedSampler,
        views: Views,
        modalities: Sequence[str],
        dtype: DTypeLike,
        patches: int,
        flip: bool,
    ) -> None:
        self.store, self.sampler, self.views, self.modalities = store, sampler, views, modalities
        self.dtype, self.patches, self.flip = dtype, patches, flip
        self.shape = (views.size, views.size, 3 * len(modalities))
        self.images = 2 * int(np.clip(BUFFER_BYTES // (patches * np.prod(self.shape)), FEWEST_IMAGES, MOST_IMAGES) // 2)
        # Batches that are gathered ahead may straddle two fillings.
        self._filling, self._lock = lru_cache(2)(self._filled), threading.Lock()

    def batch(self, number: int, size: int) -> tuple[Codes, Pixels]:
        fillings, places = np.divmod(np.arange(number * size, (number + 1) * size), self.images * self.patches)
        rows, pixels = [], []
        for filling in np.unique(fillings).tolist():
            with self._lock:
                own_rows, patches, order = self._filling(filling)
            chosen = order[places[fillings == filling]]
            rows.append(own_rows[chosen // self.patches])
            pixels.append(patches[chosen])
        return np.concatenate(rows), pixels[0] if len(pixels) == 1 else np.concatenate(pixels)

    def _filled(self, number: int) -> tuple[Codes, Pixels, Codes]:
        """The rows, their patches end to end, and an order of those in which live and attack still take turns."""
        rows, rng = self.sampler.rows(number, self.images), np.random.default_rng([self.sampler.seed, 0, 0, number, 1])
        places, patches = (
            rng.random((self.images, self.patches, 2)),
            np.empty((self.images, self.patches, *self.shape), self.dtype),
        )

        def cut(start: int) -> None:
            for image in range(start, min(start + IMAGES_PER_TASK, self.images)):
                faces = self.store.faces(int(rows[image]), self.modalities)
                np.stack(training_patches(self.views, faces, self.modalities, places[image]), out=patches[image])
                if self.flip:  # Half of them, as one tall image.
                    half = patches[image, (self.patches + image // 2 % 2) // 2 :].reshape(-1, *self.shape[1:])
                    cv2.flip(half, 1, half)

        list(prefetched(cut, range(0, self.images, IMAGES_PER_TASK)))
        by_class = np.arange(self.images * self.patches).reshape(-1, 2, self.patches).swapaxes(0, 1).reshape(2, -1)
        return rows, patches.reshape(-1, *self.shape), rng.permuted(by_class, axis=1).T.ravel()
