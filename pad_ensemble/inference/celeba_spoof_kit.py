"""The detector that the CelebA-Spoof challenge's evaluation kit calls."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError
from pad_ensemble.imaging.faces import Pixels
from pad_ensemble.stages.predict import Predictor


class KitDetector:
    """The kit passes no arguments, so a subclass names its `bundle`, or else PAD_ENSEMBLE_BUNDLE does."""

    bundle: str | Path | None = None

    def __init__(self) -> None:
        # The kit ranks by TPR at a low FPR, which takes every score in full.
        self.predictor = Predictor(self.bundle or os.environ.get("PAD_ENSEMBLE_BUNDLE") or "bundle", cascade=False)

    def predict(self, images: Iterable[Pixels]) -> Floats:
        """For RGB face crops of any sizes, a row of P(live) and P(spoof) each."""
        results = self.predictor.predict(images, cropped=True)
        for place, result in enumerate(results):
            if result.p_attack is None:
                raise PadError(f"Image {place} of the batch cannot be scored: {result.problem}.")
        p_attack = np.array([result.p_attack for result in results], dtype=float)
        return np.column_stack([1 - p_attack, p_attack])
