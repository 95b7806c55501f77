"""Every figure that is reported for one set of scores."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pad_ensemble.metrics.arrays import Codes, Flags, Floats, measurable
from pad_ensemble.metrics.metric import Metric
from pad_ensemble.metrics.roc import auc, eer

# The kinds of sample that decisions are counted by. Named attack types follow these two.
LIVE, UNTYPED_ATTACK, FIRST_TYPE = 0, 1, 2


@dataclass(frozen=True)
class Figures:
    """`metric`, `auc` and `eer` come from the split itself. The rest are decisions at a threshold from val."""

    metric: float
    auc: float
    eer: float
    apcer: float
    apcer_worst: float
    bpcer: float
    acer: float
    apcer_by_type: dict[str, float]


def measure(
    scores: ArrayLike, is_attack: ArrayLike, metric: Metric, threshold: float, attack_types: ArrayLike | None = None
) -> Figures:
    """A sample is called an attack when its score >= `threshold`. An unknown attack type is ""."""
    values, labels = measurable(scores, is_attack)
    type_names, kinds = sample_kinds(labels, attack_types)
    totals = np.bincount(kinds)
    errors = np.bincount(kinds[(values >= threshold) != labels], minlength=len(totals))
    rates = {name: float(rate) for name, rate in decision_rates(errors, totals).items()}
    return Figures(
        metric=rates["acer"] if metric.name == "acer" else metric.value(values, labels),
        auc=auc(values, labels),
        eer=eer(values, labels),
        apcer_by_type=dict(zip(type_names, (errors[FIRST_TYPE:] / totals[FIRST_TYPE:]).tolist(), strict=True)),
        **rates,
    )


def sample_kinds(is_attack: Flags, attack_types: ArrayLike | None) -> tuple[list[str], Codes]:
    """The names of the attack types, and the kind of each sample."""
    kinds = np.where(is_attack, UNTYPED_ATTACK, LIVE)
    if attack_types is None:
        return [], kinds
    types = np.asarray(attack_types, dtype=str)
    typed = is_attack & (types != "")
    names, codes = np.unique(types[typed], return_inverse=True)
    kinds[typed] = FIRST_TYPE + codes
    return names.tolist(), kinds


def decision_rates(errors: Codes, totals: Codes) -> dict[str, Floats]:
    """The error rates, from counts with the kinds of sample on the last axis."""
    by_kind = errors / np.maximum(totals, 1)
    apcer = errors[..., UNTYPED_ATTACK:].sum(axis=-1) / totals[..., UNTYPED_ATTACK:].sum(axis=-1)
    bpcer = by_kind[..., LIVE]
    worst = by_kind[..., UNTYPED_ATTACK:].max(axis=-1)
    return {"apcer": apcer, "apcer_worst": worst, "bpcer": bpcer, "acer": (apcer + bpcer) / 2}
