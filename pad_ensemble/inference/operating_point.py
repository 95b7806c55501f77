"""Where the threshold lies: at equal error rates, at a target for one of them, or at a given value."""

import math
from typing import Literal, Self

import numpy as np
from pydantic import Field

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.core.errors import unknown
from pad_ensemble.core.progress import log
from pad_ensemble.core.settings import Settings
from pad_ensemble.metrics import eer_threshold
from pad_ensemble.metrics.arrays import measurable
from pad_ensemble.metrics.roc import operating_points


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
        self._warn_of_too_few(int(np.sum(is_attack if self.kind == "apcer" else ~is_attack)))
        candidates, apcer, bpcer = operating_points(scores, is_attack)
        target, other = (apcer, bpcer) if self.kind == "apcer" else (bpcer, apcer)
        return float(candidates[np.lexsort([target, other, target > self.value])[0]])

    def _warn_of_too_few(self, count: int) -> None:
        if 0 < self.value * count < 1:
            needed, label = math.ceil(1 / self.value), "attack" if self.kind == "apcer" else "live"
            log.warning(f"{self} takes {needed:,} {label} samples to measure, and there are only {count:,}.")
