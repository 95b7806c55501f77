"""Measuring members and fusions on a selection, each at the threshold of its own held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Codes, Flags, Floats, Words
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.data.groups import named_groups, video_codes
from pad_ensemble.data.manifest import attack_flags, attack_types
from pad_ensemble.inference.quality import Declined
from pad_ensemble.members.fused import fitted_on
from pad_ensemble.members.held_out import held_out
from pad_ensemble.members.member import Member
from pad_ensemble.members.scores import member_scores
from pad_ensemble.metrics import Metric, Metrics, bootstrap_intervals, eer_threshold, measure, pool_by_video
from pad_ensemble.metrics.domains import ByDomain, measure_by_domain
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Fusion
from pad_ensemble.workspace.selections import Selection

Kind = Literal["member", "fusion"]


@dataclass(frozen=True)
class Result:
    name: str
    kind: Kind
    # The EER threshold of its held-out rows.
    threshold: float
    figures: Metrics
    # 95% bootstrap intervals, by the names of the figures.
    intervals: dict[str, tuple[float, float]]
    # The hard cases of a fusion. As in `predict`, none is let in, whatever its score.
    uncertain: int = 0
    # What `predict` would not judge. The figures take those samples by their scores. None where it is not known.
    declined: Declined | None = None
    by_domain: ByDomain | None = None


class Judged:
    """Labelled samples, with what metrics need to know of them. Each is worked out once, for all models."""

    def __init__(self, samples: pd.DataFrame) -> None:
        self.samples, self.is_attack, self.attack_types = samples, attack_flags(samples), attack_types(samples)

    @cached_property
    def groups(self) -> Codes | None:
        return named_groups(self.samples)

    @cached_property
    def videos(self) -> Codes:
        codes = video_codes(self.samples)
        return np.arange(len(self.samples)) if codes is None else codes

    @cached_property
    def by_video(self) -> Judged:
        share_of_attacks = pool_by_video(self.is_attack, self.videos)
        first_frames = self.samples.iloc[np.unique(self.videos, return_index=True)[1]]
        if (mixed := (share_of_attacks > 0) & (share_of_attacks < 1)).any():
            raise PadError(f"These videos have both live and attack frames: {first_few(first_frames['video'][mixed])}.")
        return Judged(first_frames)


@dataclass(frozen=True)
class Scored:
    """A member or a fusion, with its scores of the samples that are reported and of those that it has held out."""

    name: str
    kind: Kind
    reported: Judged
    scores: Floats
    held_out: Judged
    held_out_scores: Floats
    hard_cases: Flags | None = None

    def by_video(self) -> Scored:
        return Scored(
            self.name,
            self.kind,
            self.reported.by_video,
            pool_by_video(self.scores, self.reported.videos),
            self.held_out.by_video,
            pool_by_video(self.held_out_scores, self.held_out.videos),
        )

    def result(self, metric: Metric, seed: int, domains: Words | None = None) -> Result:
        threshold, hard = eer_threshold(self.held_out_scores, self.held_out.is_attack), self.hard_cases
        is_attack, types, groups = self.reported.is_attack, self.reported.attack_types, self.reported.groups
        return Result(
            name=self.name,
            kind=self.kind,
            threshold=threshold,
            figures=measure(self.scores, is_attack, metric, threshold, types, hard),
            intervals=bootstrap_intervals(
                self.scores, is_attack, metric, threshold, groups, seed, types, uncertain=hard
            ),
            uncertain=0 if hard is None else int(hard.sum()),
            by_domain=None
            if domains is None
            else measure_by_domain(self.scores, is_attack, domains, metric, threshold, types, hard),
        )


def scored_models(
    workspace: Workspace, members: Sequence[Member], fusions: Sequence[Fusion], selection: Selection, device: str | None
) -> tuple[list[Scored], Flags]:
    """Also gives which samples are readable, which are those that the scores are of."""
    table = member_scores(workspace, members, selection, device)
    readable, column_of = (
        np.asarray(~np.isnan(table).any(axis=1)),
        {member.name: place for place, member in enumerate(members)},
    )
    table, reported = (
        (table, Judged(selection.samples)) if readable.all() else (table[readable], Judged(selection.samples[readable]))
    )
    judged = cache(lambda rows: Judged(rows.samples))
    models = []
    for member, scores in zip(members, table.T, strict=True):
        rows = held_out(workspace, [member])
        own = member_scores(workspace, [member], rows, device)[:, 0]
        models.append(Scored(member.name, "member", reported, scores, judged(rows), own))
    for fusion in fusions:
        rows, inputs = fitted_on(workspace, fusion), table[:, [column_of[name] for name in fusion.members]]
        own = fusion.fitted.apply(
            member_scores(workspace, [members[column_of[name]] for name in fusion.members], rows, device)
        )
        hard = fusion.fitted.hard_cases(inputs)
        counted = rows.counted(fusion.settings.balance)
        fitted_to = judged(rows) if isinstance(counted, slice) else Judged(rows.samples.iloc[counted])
        models.append(
            Scored(fusion.name, "fusion", reported, fusion.fitted.apply(inputs), fitted_to, own[counted], hard)
        )
    return models, readable
