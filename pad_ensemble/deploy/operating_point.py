"""Where the threshold lies: at equal error rates, at a target for one of them, or at a given value."""

import math
from typing import Literal, Self

import numpy as np
from pydantic import Field

from pad_ensemble.errors import unknown
from pad_ensemble.metrics import Flags, Floats, eer_threshold
from pad_ensemble.metrics.arrays import measurable
from pad_ensemble.progress import log
from pad_ensemble.settings import Settings


class OperatingPoint(Settings):
    kind: Literal["eer", "apcer", "bpcer", "threshold"] = "eer"
    value: float = Field(default=0, ge=0, le=1)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `eer`, `apcer=RATE`, `bpcer=RATE` or `threshold=VALUE`, in any letter case."""
        kind, _, value = text.lower().replace(" ", "").partition("=")
        if kind not in (("apcer", "bpcer", "threshold") if value else ("eer",)):
            raise unknown("operating point", text, ["eer", "apcer=0.01", "bpcer=0.01", "threshold=0.5"])
        return cls.checked({"kind": kind, "value": value or 0}, f"Operating point '{text}'")

    def __str__(self) -> str:
        return self.kind if self.kind == "eer" else f"{self.kind}={self.value}"

    def threshold(self, scores: Floats, is_attack: Flags) -> float:
        """An attack is a score at or above it. A target is met on these samples with the fewest other errors."""
        if self.kind == "threshold":
            return self.value
        if self.kind == "eer":
            return eer_threshold(scores, is_attack)
        scores, is_attack = measurable(scores, is_attack)
        attacks, lives = np.sort(scores[is_attack]), np.sort(scores[~is_attack])
        self._warn_of_too_few(len(attacks if self.kind == "apcer" else lives))
        levels = np.unique(scores)
        # Midway between scores, as for the EER. Between neighbouring floats the midpoint may round down.
        middles = np.maximum(levels[:-1] / 2 + levels[1:] / 2, np.nextafter(levels[:-1], np.inf))
        candidates = np.concatenate([levels[:1], middles, np.nextafter(levels[-1:], np.inf)])
        apcer = np.searchsorted(attacks, candidates) / len(attacks)
        bpcer = (len(lives) - np.searchsorted(lives, candidates)) / len(lives)
        target, other = (apcer, bpcer) if self.kind == "apcer" else (bpcer, apcer)
        return float(candidates[np.lexsort([target, other, target > self.value])[0]])

    def _warn_of_too_few(self, count: int) -> None:
        if 0 < self.value * count < 1:
            needed, label = math.ceil(1 / self.value), "attack" if self.kind == "apcer" else "live"
            log.warning(f"{self} takes {needed:,} {label} samples to measure, and there are only {count:,}.")
