"""Bootstrap intervals, at a cost that hardly grows with the number of samples.

Every figure depends only on how many samples fall in each of a few cells, so those counts are resampled, not the rows.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pad_ensemble.core.arrays import Codes, Flags, Floats
from pad_ensemble.metrics.arrays import measurable
from pad_ensemble.metrics.decisions import decision_rates, sample_kinds, wrong_decisions
from pad_ensemble.metrics.metric import Metric
from pad_ensemble.metrics.roc import Tally, tally_of

BAND_GROWTH = 1.03
# More groups than this are drawn in random bundles, whose sums vary just as those of single groups would.
MOST_DRAWN = 1000
# Two equal figures that were reached by different sums differ by less than this.
ROUNDING = 1e-12


class Resamples:
    """Draws of whole groups (subjects), with replacement. Scores that are measured on the same draws are paired.

    One group alone cannot be resampled, so then its rows are, as they are without `groups`.
    """

    def __init__(self, is_attack: Flags, groups: Codes | None = None, seed: int = 0, count: int = 1000) -> None:
        self.is_attack, rng = is_attack, np.random.default_rng(seed)
        self.are_groups = groups is not None and bool((groups != groups[0]).any())
        self.groups = (
            np.unique(np.asarray(groups), return_inverse=True)[1] if self.are_groups else np.arange(len(is_attack))
        )
        self._bundles = (rng.permutation(self.groups.max() + 1) % MOST_DRAWN)[self.groups]
        size = int(self._bundles.max()) + 1
        drawn = rng.integers(size, size=(count, size)) + size * np.arange(count)[:, None]
        self._times_drawn = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(np.float32)
        live, attack = self._counts(np.zeros_like(self.groups), is_attack)
        self._times_drawn = self._times_drawn[(live[:, 0] > 0) & (attack[:, 0] > 0)]

    def tally(self, scores: Floats, metric: Metric) -> Tally:
        return Tally(*self._counts(_score_bands(scores, self.is_attack, metric), self.is_attack))

    def error_rates(self, wrong: Flags, attack_types: ArrayLike | None, worst_type: bool) -> dict[str, Floats]:
        right_counts, wrong_counts = self._counts(sample_kinds(self.is_attack, attack_types)[1], wrong)
        return decision_rates(wrong_counts, right_counts + wrong_counts, worst_type)

    def figures(
        self,
        scores: Floats,
        metric: Metric,
        threshold: float,
        attack_types: ArrayLike | None = None,
        uncertain: Flags | None = None,
    ) -> dict[str, Floats]:
        """Each figure on each draw, keyed by the fields of `Metrics`."""
        tally, wrong = self.tally(scores, metric), wrong_decisions(scores, self.is_attack, threshold, uncertain)
        draws = {"auc": tally.auc(), "eer": tally.eer(), **self.error_rates(wrong, attack_types, metric.worst_type)}
        is_tpr = metric.name == "tpr"
        return draws | {"metric": tally.tpr_at_fpr(metric.fpr, metric.positive) if is_tpr else draws[metric.name]}

    def interval(self, draws: Floats, figure: str, metric: Metric) -> tuple[float, float]:
        """The central 95% of a figure's draws."""
        low, high = central_95(draws)
        if high - low >= 1e-12:
            return low, high
        # Resampling cannot bring up an error that nobody made, and would claim that there can be none.
        unseen = self._unseen_share(_classes_behind(figure, metric))
        return low * (1 - unseen), high + (1 - high) * unseen

    def _unseen_share(self, classes: Sequence[bool]) -> float:
        """How much of the population may fare otherwise than every group that was measured.

        That is the exact binomial bound for no event in as many trials as there are groups.
        """
        counts = [np.count_nonzero(np.bincount(self.groups[self.is_attack == each])) for each in classes]
        return float(np.mean([1 - 0.025 ** (1 / count) for count in counts]))

    def _counts(self, bins: Codes, flags: Flags) -> tuple[Codes, Codes]:
        """Per draw and bin, the count of unflagged samples and the count of flagged ones."""
        size, cells = self._times_drawn.shape[1], 2 * (bins.max() + 1)
        by_bundle = np.bincount(self._bundles * cells + 2 * bins + flags, minlength=size * cells)
        counts = self._times_drawn @ by_bundle.reshape(size, cells).astype(np.float32)
        return counts[:, 0::2].astype(np.int64), counts[:, 1::2].astype(np.int64)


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
    """95% percentile intervals, keyed by the fields of `Metrics`."""
    values, labels = measurable(scores, is_attack)
    drawn = Resamples(labels, groups, seed, resamples)
    figures = drawn.figures(values, metric, threshold, attack_types, uncertain)
    return {name: drawn.interval(draws, name, metric) for name, draws in figures.items()}


def central_95(draws: Floats) -> tuple[float, float]:
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    return low, high


def excludes_zero(differences: Floats) -> bool:
    """Whether two figures can be told apart, given their difference on each draw."""
    low, high = central_95(differences)
    return low > ROUNDING or high < -ROUNDING


def _classes_behind(figure: str, metric: Metric) -> list[bool]:
    """The values of `is_attack` whose errors a figure counts."""
    if figure == "metric" and metric.name == "tpr":
        return [metric.positive == "attack"]
    return {"apcer": [True], "apcer_worst": [True], "bpcer": [False]}.get(figure, [True, False])


def _score_bands(scores: Floats, is_attack: Flags, metric: Metric) -> Codes:
    """Each sample's band of neighbouring scores: about a thousand bands at most, however many samples there are."""
    distinct, tally = tally_of(scores, is_attack)
    # A run of one class merges with no loss: no figure depends on the order inside it.
    classes = np.sign(tally.attack) - np.sign(tally.live)
    runs = np.flatnonzero(np.append(True, (classes[1:] != classes[:-1]) | (classes[1:] == 0)))
    # Runs stay apart near the two operating points. Further off, a band spans 3% of its distance from them.
    tally = Tally(np.add.reduceat(tally.live, runs), np.add.reduceat(tally.attack, runs))
    distances = (BAND_GROWTH ** np.arange(np.log(len(runs) + 1) / np.log(BAND_GROWTH))).astype(np.int64)
    centres = [tally.eer_level(), tally.tpr_level(metric.fpr, metric.positive)]
    edges = np.unique(np.add.outer(centres, np.concatenate([-distances, [0], distances])))
    return np.searchsorted(distinct[runs[edges[(edges > 0) & (edges < len(runs))]]], scores, side="right")
