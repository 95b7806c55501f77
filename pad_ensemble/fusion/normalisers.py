"""Maps that put members on a common scale. Each is fitted on val and rises strictly, also beyond val's range."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.core.settings import Settings
from pad_ensemble.fusion.logistic import fit_logistic
from pad_ensemble.fusion.sampling import thinned
from pad_ensemble.fusion.scores import Scale, ValScores
from pad_ensemble.metrics import logit, probability

Normalisation = Literal["min-max", "rank", "logit", "spread"]

# Val's range maps to MARGIN .. 1 - MARGIN, which leaves room to keep the order of the scores beyond it.
MARGIN = 1e-4
RANK_KNOTS = 33
# Of each class. More would not move a slope and an offset.
MOST_TO_CALIBRATE = 8000
# A member that val finds useless still keeps its order, within this many logits of a constant.
MIN_REACH = 1e-3
# Raw scores count in full up to about this many spreads from their centre, and logarithmically further out.
RAW_REACH = 3.0
# Without calibration, a typical sample lies this many logits from the middle: a p_attack of 5% or 95%.
LOGITS_PER_SPREAD = 3.0


class MinMax(Settings):
    """A straight line from val's lowest score to its highest."""

    kind: Literal["min-max"] = "min-max"
    scale: Scale
    low: float
    high: float

    @classmethod
    def fit(cls, scores: Floats, scale: Scale, is_attack: Flags) -> Self:
        low, high = _distinct_quantiles(scores, np.array([0.0, 1.0]))[0]
        return cls(scale=scale, low=low, high=high)

    def apply(self, scores: Floats) -> Floats:
        shares = _along_knots(scores, (self.low, self.high), (0, 1))
        if self.scale == "raw":
            return shares
        # On a straight line 1e-20 and 1e-30 round to the same share. A trace of the logit keeps them apart.
        return shares + 1e-9 * logit(scores)


class Rank(Settings):
    """The share of val that scores lower, drawn with straight lines between quantiles."""

    kind: Literal["rank"] = "rank"
    scale: Scale
    knots: tuple[float, ...]
    shares: tuple[float, ...]

    @classmethod
    def fit(cls, scores: Floats, scale: Scale, is_attack: Flags) -> Self:
        knots, shares = _distinct_quantiles(_unbounded(scores, scale), np.linspace(0, 1, RANK_KNOTS))
        return cls(scale=scale, knots=knots, shares=shares)

    def apply(self, scores: Floats) -> Floats:
        return _along_knots(_unbounded(scores, self.scale), self.knots, self.shares)


class CalibratedLogit(Settings):
    """Platt scaling: the log odds of an attack, as a straight line in the member's logit or raw score."""

    kind: Literal["logit"] = "logit"
    scale: Scale
    centre: float
    spread: float = Field(gt=0)
    slope: float = Field(default=1, gt=0)
    offset: float = 0

    @classmethod
    def by_spread(cls, scores: Floats, scale: Scale, is_attack: Flags) -> Self:
        """Every member gets the same spread. Calibration would favour the one that suits these cameras best."""
        values = _unbounded(scores, scale)
        centre = (np.median(values[is_attack]) + np.median(values[~is_attack])) / 2
        distances = np.abs(values - centre)
        spread = np.median(distances[distances > 0]) if distances.any() else 1
        return cls(scale=scale, centre=centre, spread=spread, slope=LOGITS_PER_SPREAD)

    @classmethod
    def fit(cls, scores: Floats, scale: Scale, is_attack: Flags) -> Self:
        centred = cls.by_spread(scores, scale, is_attack).model_copy(update={"slope": 1})
        standardised = centred.apply(scores)
        (slope,), offset = fit_logistic(standardised[:, None], is_attack)
        slope = max(slope, MIN_REACH / max(1, np.abs(standardised).max()))
        return cls(scale=scale, centre=centred.centre, spread=centred.spread, slope=slope, offset=offset)

    def apply(self, scores: Floats) -> Floats:
        values = _in_units(_unbounded(scores, self.scale) - self.centre, self.spread)
        if self.scale == "raw":
            values = RAW_REACH * np.arcsinh(values / RAW_REACH)
        return self.slope * values + self.offset


Normaliser = Annotated[MinMax | Rank | CalibratedLogit, Field(discriminator="kind")]
NORMALISERS: dict[Normalisation, Callable[[Floats, Scale, Flags], Normaliser]] = {
    "min-max": MinMax.fit,
    "rank": Rank.fit,
    "logit": CalibratedLogit.fit,
    "spread": CalibratedLogit.by_spread,
}


@dataclass(frozen=True)
class Normalised:
    """Samples as a rule sees them. `values` are calibrated logits if `are_logits`, and otherwise lie in 0 to 1."""

    members: tuple[str, ...]
    scores: Floats
    values: Floats
    are_logits: bool

    @classmethod
    def of(cls, scores: Floats, members: tuple[str, ...], normalisers: Mapping[str, Normaliser]) -> Self:
        columns = [normalisers[member].apply(column) for member, column in zip(members, scores.T, strict=True)]
        return cls(members, scores, np.stack(columns).T, normalisers[members[0]].kind == "logit")

    def only(self, members: Sequence[str]) -> Self:
        columns = list(map(self.members.index, members))
        return replace(self, members=tuple(members), scores=self.scores.T[columns].T, values=self.values.T[columns].T)

    def as_probability(self, values: Floats) -> Floats:
        """`values`, or a weighted mean of them, in 0 to 1."""
        return probability(values) if self.are_logits else values


def fit_normalisers(kind: Normalisation, val: ValScores) -> dict[str, Normaliser]:
    val = val.rows(thinned(val.is_attack, MOST_TO_CALIBRATE)) if kind == "logit" else val
    columns = zip(val.members, val.scores.T, val.scales, strict=True)
    return {member: NORMALISERS[kind](scores, scale, val.is_attack) for member, scores, scale in columns}


def _unbounded(scores: Floats, scale: Scale) -> Floats:
    return logit(scores) if scale == "probability" else scores


def _in_units(distances: Floats, unit: float) -> Floats:
    with np.errstate(over="ignore"):
        return (distances / unit).clip(-1e300, 1e300)


def _distinct_quantiles(values: Floats, shares: Floats) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Quantiles with repeats merged, and the share that each stands for. A constant gets a range around it."""
    knots, groups, repeats = np.unique(np.quantile(values, shares), return_inverse=True, return_counts=True)
    if len(knots) == 1:
        reach = max(1, abs(knots[0]) / 2)
        return (knots[0] - reach, knots[0] + reach), (0, 1)
    return tuple(knots), tuple(np.bincount(groups, weights=shares) / repeats)


def _along_knots(values: Floats, knots: tuple[float, ...], shares: tuple[float, ...]) -> Floats:
    """Interpolate between the knots. Beyond them, creep through the margin and never reach its end."""
    within = values.clip(knots[0], knots[-1])
    beyond = _in_units(values - within, knots[-1] - knots[0])
    creep = np.log1p(np.abs(beyond))
    return (
        MARGIN
        + (1 - 2 * MARGIN) * np.interp(within, knots, shares)
        + np.sign(beyond) * MARGIN * creep / (2 + 2 * creep)
    )
