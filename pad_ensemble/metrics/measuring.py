"""Every figure that is reported for one set of scores."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from pad_ensemble.core.arrays import Flags
from pad_ensemble.metrics.arrays import measurable
from pad_ensemble.metrics.decisions import (
    FIRST_TYPE,
    LIVE,
    counts_by_kind,
    decision_rates,
    sample_kinds,
    wrong_decisions,
)
from pad_ensemble.metrics.metric import Metric
from pad_ensemble.metrics.roc import tally_of


@dataclass(frozen=True)
class Metrics:
    """`metric`, `auc` and `eer` come from the split itself. The rest are decisions at a threshold from val."""

    metric: float
    auc: float
    eer: float
    apcer: float
    apcer_worst: float
    bpcer: float
    acer: float
    apcer_by_type: dict[str, float]
    # The counts behind APCER and BPCER.
    accepted_attacks: int
    attacks: int
    rejected_lives: int
    lives: int


def measure(
    scores: ArrayLike,
    is_attack: ArrayLike,
    metric: Metric,
    threshold: float,
    attack_types: ArrayLike | None = None,
    uncertain: Flags | None = None,
) -> Metrics:
    """A sample is turned away when its score >= `threshold` or it is `uncertain`. An unknown attack type is ""."""
    values, labels = measurable(scores, is_attack)
    type_names, kinds = sample_kinds(labels, attack_types)
    errors, totals = counts_by_kind(kinds, wrong_decisions(values, labels, threshold, uncertain))
    rates = {name: float(rate) for name, rate in decision_rates(errors, totals, metric.worst_type).items()}
    tally = tally_of(values, labels)[1]
    return Metrics(
        metric=rates["acer"] if metric.name == "acer" else metric.value(values, labels),
        auc=float(tally.auc()),
        eer=float(tally.eer()),
        apcer_by_type=dict(zip(type_names, (errors[FIRST_TYPE:] / totals[FIRST_TYPE:]).tolist(), strict=True)),
        accepted_attacks=int(errors.sum() - errors[LIVE]),
        attacks=int(labels.sum()),
        rejected_lives=int(errors[LIVE]),
        lives=int(totals[LIVE]),
        **rates,
    )
