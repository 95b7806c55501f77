"""Error rates of each camera or data set, all at one threshold."""

from dataclasses import dataclass

import numpy as np

from pad_ensemble.core.arrays import Codes, Flags, Floats, Words
from pad_ensemble.metrics import Metric
from pad_ensemble.metrics.decisions import wrong_decisions
from pad_ensemble.metrics.measuring import measure

MOST_OF_A_GROUP = 100_000
RATES = ("apcer", "bpcer", "acer", "auc")


@dataclass(frozen=True)
class DomainMetrics:
    """A rate is None where a class that it needs is missing."""

    lives: int
    attacks: int
    apcer: float | None
    bpcer: float | None
    acer: float | None
    auc: float | None


@dataclass(frozen=True)
class ByDomain:
    domains: dict[str, DomainMetrics]
    # Of each rate, over the domains that have it. Each domain counts the same, however many samples it has.
    mean: dict[str, float | None]
    worst: dict[str, float | None]


def measure_by_domain(
    scores: Floats,
    is_attack: Flags,
    domains: Words,
    metric: Metric,
    threshold: float,
    attack_types: Words | None,
    uncertain: Flags | None,
) -> ByDomain:
    wrong, measured = wrong_decisions(scores, is_attack, threshold, uncertain), {}
    for name in np.unique(domains).tolist():
        own = domains == name
        lives, attacks = own & ~is_attack, own & is_attack
        apcer, bpcer = (float(wrong[rows].mean()) if rows.any() else None for rows in (attacks, lives))
        acer = area = None
        if lives.any() and attacks.any():
            types = None if attack_types is None else attack_types[own]
            hard = None if uncertain is None else uncertain[own]
            both = measure(scores[own], is_attack[own], metric, threshold, types, hard)
            acer, area = both.acer, both.auc
        measured[name] = DomainMetrics(int(lives.sum()), int(attacks.sum()), apcer, bpcer, acer, area)
    known = {
        rate: [value for each in measured.values() if (value := getattr(each, rate)) is not None] for rate in RATES
    }
    return ByDomain(
        measured,
        mean={rate: float(np.mean(values)) if values else None for rate, values in known.items()},
        worst={rate: (min if rate == "auc" else max)(values, default=None) for rate, values in known.items()},
    )


def evened_rows(is_attack: Flags, domains: Codes, order: Codes) -> Codes:
    """Rows, some of them repeated, with as many of each class from every domain. `order` says which repeat first."""
    groups = 2 * domains[order] + is_attack[order]
    members = [order[groups == group] for group in np.unique(groups)]
    size = min(max(map(len, members)), MOST_OF_A_GROUP)
    return np.sort(np.concatenate([rows[np.arange(size) * len(rows) // size] for rows in members]))
