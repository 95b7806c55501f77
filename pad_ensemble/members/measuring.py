"""Measuring members and fusions on a selection, each at the threshold of its own held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Codes, Flags, Floats, Words
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.data.groups import grouping, named_groups, video_codes
from pad_ensemble.data.manifest import attack_flags, attack_types
from pad_ensemble.fusion.scores import rows_of
from pad_ensemble.inference.quality import Declined
from pad_ensemble.members.fused import fitted_on
from pad_ensemble.members.held_out import held_out
from pad_ensemble.members.member import Member
from pad_ensemble.members.naming import Kind
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.scores import member_scores
from pad_ensemble.metrics import Metric, Metrics, eer_threshold, measure, pool_by_video
from pad_ensemble.metrics.bootstrap import Resamples
from pad_ensemble.metrics.decisions import wrong_decisions
from pad_ensemble.metrics.domains import ByDomain, measure_by_domain
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Fusion
from pad_ensemble.workspace.selections import Selection

FEWEST_GROUPS = 5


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
        self._resamples: dict[int, Resamples] = {}

    @cached_property
    def groups(self) -> Codes | None:
        return named_groups(self.samples)

    def resamples(self, seed: int) -> Resamples:
        if seed not in self._resamples:
            self._resamples[seed] = Resamples(self.is_attack, self.groups, seed)
        return self._resamples[seed]

    def resampled(self, split: str, notes: list[str]) -> str:
        """What the bootstrap draws: subject, video or sample."""
        count, unit = 1 if self.groups is None else len(np.unique(self.groups)), grouping(self.samples)
        if 1 < count < FEWEST_GROUPS:
            notes.append(f"There are only {count} {unit}s in {split}, so the intervals are rough.")
        return "sample" if count == 1 else unit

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

    @cached_property
    def threshold(self) -> float:
        return eer_threshold(self.held_out_scores, self.held_out.is_attack)

    @property
    def is_wrong(self) -> Flags:
        return wrong_decisions(self.scores, self.reported.is_attack, self.threshold, self.hard_cases)

    def result(self, metric: Metric, seed: int, domains: Words | None = None) -> Result:
        threshold, hard, drawn = self.threshold, self.hard_cases, self.reported.resamples(seed)
        is_attack, types = self.reported.is_attack, self.reported.attack_types
        draws = drawn.figures(self.scores, metric, threshold, types, hard)
        return Result(
            name=self.name,
            kind=self.kind,
            threshold=threshold,
            figures=measure(self.scores, is_attack, metric, threshold, types, hard),
            intervals={name: drawn.interval(each, name, metric) for name, each in draws.items()},
            uncertain=0 if hard is None else int(hard.sum()),
            by_domain=None
            if domains is None
            else measure_by_domain(self.scores, is_attack, domains, metric, threshold, types, hard),
        )


def scored_models(
    workspace: Workspace, members: Sequence[Member], fusions: Sequence[Fusion], selection: Selection, device: str | None
) -> tuple[list[Scored], Flags]:
    """Also gives which samples are readable, which are those that the scores are of."""
    involved = {member.name: member for member in members}
    involved |= {name: Roster(workspace)[name] for fusion in fusions for name in fusion.members if name not in involved}
    table, column_of = member_scores(workspace, list(involved.values()), selection, device), list(involved).index
    readable, judged = np.asarray(~np.isnan(table).any(axis=1)), cache(lambda rows: Judged(rows.samples))
    kept = slice(None) if readable.all() else readable
    reported = judged(selection) if readable.all() else Judged(selection.samples[readable])

    def scores_of(names: Sequence[str], rows: Selection) -> Floats:
        if rows is selection:
            return table.T[list(map(column_of, names))].T
        return member_scores(workspace, [involved[name] for name in names], rows, device)

    models = []
    for member in members:
        rows = held_out(workspace, [member])
        scores, own = (scores_of([member.name], each)[:, 0] for each in (selection, rows))
        models.append(Scored(member.name, "member", reported, scores[kept], judged(rows), own))
    for fusion in fusions:
        rows, inputs = fitted_on(workspace, fusion), rows_of(scores_of(fusion.members, selection), kept)
        scores, counted = fusion.fitted.apply(inputs), rows.counted(fusion.settings.balance)
        own = scores if rows is selection else fusion.fitted.apply(scores_of(fusion.members, rows))
        fitted_to = judged(rows) if isinstance(counted, slice) else Judged(rows.samples.iloc[counted])
        models.append(
            Scored(fusion.name, "fusion", reported, scores, fitted_to, own[counted], fusion.fitted.hard_cases(inputs))
        )
    return models, readable


def scored_as_named(
    workspace: Workspace, named: Sequence[Member | Fusion], selection: Selection, device: str | None
) -> tuple[list[Scored], Flags]:
    """`scored_models`, in the order given."""
    members, fusions = (
        [each for each in named if isinstance(each, Member)],
        [each for each in named if isinstance(each, Fusion)],
    )
    models, readable = scored_models(workspace, members, fusions, selection, device)
    return [models[[*members, *fusions].index(each)] for each in named], readable
