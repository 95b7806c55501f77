"""Bootstrap intervals, at a cost that hardly grows with the number of samples.

Every figure depends only on how many samples fall in each of a few cells, so those counts are resampled, not the rows.
"""

import numpy as np
from numpy.typing import ArrayLike

from pad_ensemble.core.arrays import Codes, Flags, Floats
from pad_ensemble.metrics.arrays import measurable
from pad_ensemble.metrics.decisions import LIVE, UNTYPED_ATTACK, decision_rates, sample_kinds, wrong_decisions
from pad_ensemble.metrics.metric import Metric
from pad_ensemble.metrics.roc import Tally

BAND_GROWTH = 1.03
MAX_DRAWS_AT_ONCE = 4_000_000


def bootstrap_intervals(
    scores: ArrayLike,
    is_attack: ArrayLike,
    metric: Metric,
    threshold: float,
    groups: Codes | None = None,
    seed: int = 0,
    attack_types: ArrayLike | None = None,
    resamples: int = 1000,
    uncertain: Flags | None = None,
) -> dict[str, tuple[float, float]]:
    """95% percentile intervals, keyed by the fields of `Metrics`.

    With `groups` (subjects), whole groups are drawn. One group alone cannot be resampled, so then its rows are.
    """
    values, labels = measurable(scores, is_attack)
    if groups is not None:
        names, groups = np.unique(groups, return_inverse=True)
        groups = groups if len(names) > 1 else None
    rng = np.random.default_rng(seed)

    live, attack = _resampled_counts(_score_bands(values, labels, metric), labels, groups, resamples, rng)
    both_classes = live.any(axis=1) & attack.any(axis=1)
    tally = Tally(live[both_classes], attack[both_classes])
    draws = {"tpr": tally.tpr_at_fpr(metric.fpr, metric.positive), "auc": tally.auc(), "eer": tally.eer()}

    _, kinds = sample_kinds(labels, attack_types)
    right, wrong = _resampled_counts(
        kinds, wrong_decisions(values, labels, threshold, uncertain), groups, resamples, rng
    )
    totals = right + wrong
    both_classes = (totals[:, LIVE] > 0) & totals[:, UNTYPED_ATTACK:].any(axis=1)
    draws |= decision_rates(wrong[both_classes], totals[both_classes], metric.worst_type)

    unseen = _unseen_shares(labels, groups, metric)
    intervals = {name: _central_95(figures, unseen[name]) for name, figures in draws.items()}
    intervals["metric"] = intervals[metric.name]
    del intervals["tpr"]
    return intervals


def _unseen_shares(is_attack: Flags, groups: Codes | None, metric: Metric) -> dict[str, float]:
    """For each figure, how much of the population may fare otherwise than every group that was measured.

    That is the exact binomial bound for no event in as many trials as there are groups.
    """
    counts = [int(rows.sum()) if groups is None else len(np.unique(groups[rows])) for rows in (is_attack, ~is_attack)]
    attack, live = (1 - 0.025 ** (1 / count) for count in counts)
    shares = {
        "apcer": attack,
        "apcer_worst": attack,
        "bpcer": live,
        "tpr": attack if metric.positive == "attack" else live,
    }
    return shares | dict.fromkeys(["acer", "eer", "auc"], (attack + live) / 2)


def _score_bands(scores: Floats, is_attack: Flags, metric: Metric) -> Codes:
    """Each sample's band of neighbouring scores: about a thousand bands at most, however many samples there are."""
    _, levels = np.unique(scores, return_inverse=True)
    # A run of one class merges with no loss: no figure depends on the order inside it.
    tally = Tally.of(levels, is_attack)
    classes = np.sign(tally.attack) - np.sign(tally.live)
    starts_run = (classes[1:] != classes[:-1]) | (classes[1:] == 0)
    runs = np.concatenate([[0], starts_run.cumsum()])[levels]
    # Runs stay apart near the two operating points. Further off, a band spans 3% of its distance from them.
    tally = Tally.of(runs, is_attack)
    distances = (BAND_GROWTH ** np.arange(np.log(len(tally.live) + 1) / np.log(BAND_GROWTH))).astype(np.int64)
    centres = [tally.eer_level(), tally.tpr_level(metric.fpr, metric.positive)]
    edges = np.unique(np.add.outer(centres, np.concatenate([-distances, [0], distances])))
    return np.searchsorted(edges[edges > 0], np.arange(len(tally.live)), side="right")[runs]


def _resampled_counts(
    bins: Codes, flags: Flags, groups: Codes | None, resamples: int, rng: np.random.Generator
) -> tuple[Codes, Codes]:
    """Per resample and bin, the count of unflagged samples and the count of flagged ones."""
    cells, cell_count = 2 * bins + flags, 2 * (bins.max() + 1)
    if groups is None:
        counts = rng.multinomial(len(cells), np.bincount(cells, minlength=cell_count) / len(cells), size=resamples)
    else:
        from scipy.sparse import csr_array  # Slow to import, and only needed here.

        group_count = int(groups.max()) + 1
        cells_by_group = csr_array((np.ones_like(cells), (cells, groups)), shape=(cell_count, group_count))
        batches = np.array_split(np.arange(resamples), min(resamples, 1 + resamples * group_count // MAX_DRAWS_AT_ONCE))
        counts = np.hstack([cells_by_group @ _times_drawn(group_count, len(batch), rng) for batch in batches]).T
    return counts[:, 0::2], counts[:, 1::2]


def _times_drawn(group_count: int, resamples: int, rng: np.random.Generator) -> Codes:
    draws = rng.integers(group_count, size=(resamples, group_count))
    return np.column_stack([np.bincount(draw, minlength=group_count) for draw in draws])


def _central_95(figures: Floats, unseen: float) -> tuple[float, float]:
    low, high = np.quantile(figures, [0.025, 0.975]).tolist()
    if high - low < 1e-12:
        # Resampling cannot bring up an error that nobody made, and would claim that there can be none.
        return low * (1 - unseen), high + (1 - high) * unseen
    return low, high
