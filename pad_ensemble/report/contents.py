"""What a report is made from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.data.leaks import Check
from pad_ensemble.data.manifest import attack_flags, column
from pad_ensemble.data.store import Store
from pad_ensemble.fusion import Scale
from pad_ensemble.inference.quality import Declined
from pad_ensemble.members.member import Member
from pad_ensemble.metrics import Metric, Metrics
from pad_ensemble.metrics.decisions import wrong_decisions
from pad_ensemble.metrics.domains import ByDomain
from pad_ensemble.workspace.records import Fusion
from pad_ensemble.workspace.selections import Selection


@dataclass(frozen=True)
class Part:
    """A split, or several as one, with its samples."""

    selection: Selection
    # One face for each sample. None where there are no images, or where none are to be shown.
    store: Store | None

    @property
    def name(self) -> str:
        return self.selection.name

    @property
    def samples(self) -> pd.DataFrame:
        return self.selection.samples

    @cached_property
    def is_attack(self) -> Flags:
        return attack_flags(self.samples)

    @cached_property
    def is_live(self) -> Flags:
        return (column(self.samples, "label") == "live").to_numpy(dtype=bool)

    @property
    def classes(self) -> dict[str, Flags]:
        """Those of live, attack and unlabelled that occur."""
        flags = {"live": self.is_live, "attack": self.is_attack, "unlabelled": ~(self.is_live | self.is_attack)}
        return {label: rows for label, rows in flags.items() if rows.any()}


@dataclass(frozen=True, eq=False)
class Model:
    """A member or a fusion, with its figures on the split that the report is about."""

    name: str
    kind: str
    scale: Scale
    threshold: float
    figures: Metrics
    intervals: dict[str, tuple[float, float]]
    uncertain: int
    declined: Declined | None
    by_domain: ByDomain | None
    per_video: Metrics | None
    # By split, in its order. An unreadable image has NaN.
    scores: dict[str, Floats]
    hard_cases: dict[str, Flags]

    def is_wrong(self, part: Part) -> Flags:
        scores = self.scores[part.name]
        wrong = wrong_decisions(scores, part.is_attack, self.threshold, self.hard_cases.get(part.name))
        return wrong & (part.is_attack | part.is_live) & ~np.isnan(scores)

    def readable(self, part: Part) -> tuple[Floats, Flags]:
        """The scores and `is_attack`, as metrics take them."""
        rows = ~np.isnan(self.scores[part.name])
        return self.scores[part.name][rows], part.is_attack[rows]


@dataclass(frozen=True)
class Measured:
    part: Part
    val: Part
    metric: Metric
    models: list[Model]
    # What the report leads with: the current fusion, or else `best_on_val`.
    leader: Model
    best_on_val: Model
    # The current fusion, and its metric once it is refitted without each member and with them all.
    fusion: Fusion | None
    without: dict[str, float]
    with_all: float | None
    by_name: dict[str, Member]
    resampled: str
    notes: list[str]
    leaks: list[str]

    @property
    def members(self) -> list[Model]:
        return [model for model in self.models if model.kind == "member"]

    @property
    def ranked(self) -> list[Model]:
        """Fusions, then members, each from the best down."""
        sign = -1 if self.metric.higher_is_better else 1
        return sorted(self.models, key=lambda each: (each.kind, sign * each.figures.metric, each.figures.eer))


@dataclass(frozen=True)
class Contents:
    title: str
    synthetic: bool
    parts: list[Part]
    checks: list[Check]
    # None until a member can be measured.
    measured: Measured | None
    next_step: str
