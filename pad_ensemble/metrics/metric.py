"""The metric that a competition ranks by, and so the one that training and fusion aim at."""

import math
import re
from collections.abc import Iterable
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.core.errors import unknown
from pad_ensemble.core.settings import Settings
from pad_ensemble.metrics.arrays import measurable
from pad_ensemble.metrics.decisions import counts_by_kind, decision_rates, sample_kinds, wrong_decisions
from pad_ensemble.metrics.roc import Positive, auc, eer, eer_threshold, tpr_at_fpr

DEFAULT_METRIC = "tpr@fpr=0.005"


class Metric(Settings):
    name: Literal["tpr", "auc", "eer", "acer"] = "tpr"
    fpr: float = Field(default=0.005, gt=0, lt=1)
    positive: Positive = "attack"
    # Whether ACER takes the APCER of the worst attack type, as ISO/IEC 30107-3 does, or that of all attacks together.
    worst_type: bool = False

    @classmethod
    def parse(cls, text: str = DEFAULT_METRIC, positive: str = "attack") -> Self:
        """Read `tpr@fpr=RATE`, `auc`, `eer`, `acer` or `acer-worst`, in any letter case."""
        spelling = text.lower().replace(" ", "")
        if rate := re.fullmatch("tpr@fpr=(.+)", spelling):
            values: dict[str, object] = {"name": "tpr", "fpr": rate[1]}
        elif spelling in ("auc", "eer", "acer"):
            values = {"name": spelling}
        elif spelling == "acer-worst":
            values = {"name": "acer", "worst_type": True}
        else:
            raise unknown("metric", spelling, [DEFAULT_METRIC, "auc", "eer", "acer", "acer-worst"])
        return cls.checked(values | {"positive": positive}, f"Metric '{text}'")

    def __str__(self) -> str:
        if self.name == "tpr":
            return f"TPR@FPR={np.format_float_positional(self.fpr)}"
        return "ACER-worst" if self.name == "acer" and self.worst_type else self.name.upper()

    @property
    def higher_is_better(self) -> bool:
        return self.name in ("tpr", "auc")

    def value(self, scores: ArrayLike, is_attack: ArrayLike, attack_types: ArrayLike | None = None) -> float:
        """The metric within these samples. ACER is taken at their own EER threshold."""
        if self.name == "tpr":
            return tpr_at_fpr(scores, is_attack, self.fpr, self.positive)
        if self.name == "acer":
            values, labels = measurable(scores, is_attack)
            kinds = sample_kinds(labels, attack_types if self.worst_type else None)[1]
            counts = counts_by_kind(kinds, wrong_decisions(values, labels, eer_threshold(values, labels)))
            return float(decision_rates(*counts, self.worst_type)["acer"])
        return auc(scores, is_attack) if self.name == "auc" else eer(scores, is_attack)

    def cost(self, scores: ArrayLike, is_attack: ArrayLike, attack_types: ArrayLike | None = None) -> float:
        """The metric as an error rate: 0 is perfect."""
        value = self.value(scores, is_attack, attack_types)
        return 1 - value if self.higher_is_better else value

    def best_of(self, columns: Iterable[Floats], is_attack: Flags, attack_types: ArrayLike | None = None) -> int:
        """The place of the best of several sets of scores. AUC settles a tie."""
        merits = [(self.cost(scores, is_attack, attack_types), -auc(scores, is_attack)) for scores in columns]
        return merits.index(min(merits))

    def caveat(self, is_attack: Flags) -> str | None:
        """A sentence for the user where there are too few negatives to measure this FPR."""
        negative = "live" if self.positive == "attack" else "attack"
        count = np.count_nonzero(is_attack == (negative == "attack"))
        if self.name != "tpr" or self.fpr * count >= 1:
            return None
        return (
            f"{self} needs at least {math.ceil(1 / self.fpr):,} {negative} samples and there are {count:,}, "
            f"so the single worst {negative} sample sets the threshold."
        )


def chosen_metric(default: Metric, text: str | None, positive: str | None, fitted_for: Metric | None = None) -> Metric:
    """Where a data set defines ACER by the worst attack type, `acer` means that."""
    metric = Metric.parse(text or str(fitted_for or default), positive or (fitted_for or default).positive)
    return metric.model_copy(update={"worst_type": metric.worst_type or default.worst_type})
