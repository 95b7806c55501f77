"""Fitting the threshold again, on labelled images from the user's own camera."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pad_ensemble.core.arrays import Flags
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.progress import log, percent
from pad_ensemble.core.wording import option
from pad_ensemble.inference.decisions import Prediction
from pad_ensemble.inference.operating_point import OperatingPoint
from pad_ensemble.metrics import Metric, Metrics, measure
from pad_ensemble.metrics.arrays import require_both_classes
from pad_ensemble.metrics.roc import auc, chance_auc_error

# The AUC must reach this, and lie this many standard errors above 0.5: one model in twenty that guesses gets that far.
LEAST_AUC, ERRORS_ABOVE_CHANCE = 0.6, 1.645
# Where even this is not enough, the images are to blame.
CLEAR_AUC = 0.9


@dataclass(frozen=True)
class Refitted:
    threshold: float
    # At that threshold, on the images that it was fitted on.
    figures: Metrics
    # Those of them that are of poor quality. They count in the figures by their scores.
    declined: int

    def __str__(self) -> str:
        figures = self.figures
        return (
            f"Refitted: APCER {percent(figures.apcer)} ({figures.accepted_attacks:,} of {figures.attacks:,} attacks "
            f"get in), BPCER {percent(figures.bpcer)} ({figures.rejected_lives:,} of {figures.lives:,} live faces are "
            f"turned away), AUC {figures.auc:.3f}. The quality check declines {self.declined:,} of these images. "
            f"To use it again: {option('operating-point', f'threshold={self.threshold}')}"
        )


def refitted(results: Sequence[Prediction], is_attack: Flags, point: OperatingPoint, origin: object) -> Refitted:
    if unscored := [f"{result.path} ({result.decision})" for result in results if result.p_attack is None]:
        log.warning(f"{len(unscored):,} images are left out of the refit: {first_few(unscored)}.")
    scores = np.array([result.p_attack for result in results], dtype=float)
    scored, decisions = ~np.isnan(scores), np.array([result.decision for result in results])
    scores, is_attack, decisions = scores[scored], is_attack[scored], decisions[scored]
    require_both_classes(is_attack, f"What could be scored of {origin}")
    if (area := auc(scores, is_attack)) < max(LEAST_AUC, 0.5 + ERRORS_ABOVE_CHANCE * chance_auc_error(is_attack)):
        if area >= CLEAR_AUC:
            raise PadError(f"{origin} has too few images to tell the model from chance: {len(scores)}. Add more.")
        raise PadError(
            f"On {origin} the model is no better than chance (AUC {area:.3f} on {np.sum(~is_attack):,} live and "
            f"{np.sum(is_attack):,} attack images), so no threshold can help. Check the labels, add images, or train "
            "on this camera's."
        )
    threshold = point.threshold(scores, is_attack)
    figures = measure(scores, is_attack, Metric(), threshold, uncertain=decisions == "uncertain")
    return Refitted(threshold, figures, int(np.sum(decisions == "poor quality")))
