"""The detector that the CelebA-Spoof challenge's evaluation kit calls."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError
from pad_ensemble.imaging.faces import Pixels
from pad_ensemble.inference.bundle import read_bundle
from pad_ensemble.inference.inputs import as_list
from pad_ensemble.inference.predictor import ImagePredictor


class KitDetector:
    """The kit passes no arguments, so a subclass names its `bundle`, or else PAD_ENSEMBLE_BUNDLE does."""

    bundle: str | Path | None = None

    def __init__(self) -> None:
        bundle, ensemble = read_bundle(Path(self.bundle or os.environ.get("PAD_ENSEMBLE_BUNDLE") or "bundle"))
        self.predictor = ImagePredictor(ensemble, bundle.cutoff)
        self.predictor.require_no_margin()

    def predict(self, images: Iterable[Pixels]) -> Floats:
        """For RGB face crops of any sizes, a row of P(live) and P(spoof) each."""
        crops = as_list(images)
        # The kit ranks by TPR at a low FPR, which takes every score in full.
        results = self.predictor.judge(crops, [None] * len(crops), cascade=False)
        for place, result in enumerate(results):
            if result.p_attack is None:
                raise PadError(f"Image {place} of the batch cannot be scored: {result.problem}.")
        p_attack = np.array([result.p_attack for result in results], dtype=float)
        return np.column_stack([1 - p_attack, p_attack])
