"""The evaluation stage: figures for members and fusions on a labelled split, at thresholds from val."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.progress import log
from pad_ensemble.data.groups import group_codes, grouping, video_codes
from pad_ensemble.data.manifest import attack_flags, attack_types, has
from pad_ensemble.fusion import FittedFusion, FusionRecipe, refit_without_each
from pad_ensemble.inference.quality import Declined
from pad_ensemble.metrics import Metric, Metrics, bootstrap_intervals, eer_threshold, measure, pool_by_video
from pad_ensemble.stages.declines import declines
from pad_ensemble.stages.fuse import chosen_metric, fitted_of, val_scores
from pad_ensemble.stages.leaks import leaks_into
from pad_ensemble.stages.score import member_scores
from pad_ensemble.stages.splits import chosen_test_split, labelled
from pad_ensemble.workspace import Workspace, is_stale, why_fusion_is_stale
from pad_ensemble.workspace.records import FusionRecord, MemberRecord, Split

Kind = Literal["member", "fusion"]
FEWEST_GROUPS = 5


@dataclass(frozen=True)
class Result:
    name: str
    kind: Kind
    # Val's EER threshold.
    threshold: float
    figures: Metrics
    # 95% bootstrap intervals, by the names of the figures.
    intervals: dict[str, tuple[float, float]]
    # The hard cases of a fusion. As in `predict`, none is let in, whatever its score.
    uncertain: int = 0
    # What `predict` would not judge. The figures take those samples by their scores. None where it is not known.
    declined: Declined | None = None


@dataclass(frozen=True)
class Evaluation:
    split: str
    metric: Metric
    results: list[Result]
    # What the bootstrap draws: "subject", "video" or "sample".
    resampled: str
    current: str | None
    # The current fusion's metric on val, refitted without each member in turn, and with them all. It is never of a test
    # split, since members are chosen by it.
    without: dict[str, float] = field(default_factory=dict)
    with_all: float | None = None
    per_video: list[Result] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # What the split shares with the samples that members and fusions learnt from.
    leaks: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Scored:
    """The samples of a split, with one column of scores for each member and fusion."""

    samples: pd.DataFrame
    scores: dict[tuple[Kind, str], Floats]
    hard_cases: dict[tuple[Kind, str], Flags] = field(default_factory=dict)

    def by_video(self) -> "Scored":
        videos = video_codes(self.samples)
        if videos is None:
            return self
        is_attack = pool_by_video(attack_flags(self.samples), videos)
        first_frames = self.samples.iloc[np.unique(videos, return_index=True)[1]]
        if (mixed := (is_attack > 0) & (is_attack < 1)).any():
            raise PadError(f"These videos have both live and attack frames: {first_few(first_frames['video'][mixed])}.")
        return Scored(first_frames, {key: pool_by_video(scores, videos) for key, scores in self.scores.items()})


def evaluate(
    workspace: Workspace,
    split: str | None = None,
    metric: str | None = None,
    positive: str | None = None,
    members: Sequence[str] = (),
    seed: int = 0,
    device: str | None = None,
    refit: bool = True,
) -> Evaluation:
    """By default on the labelled test split, or else on val, by the current fusion's metric, for every member.

    `refit` measures each member's contribution, which costs one fit of the fusion per member.
    """
    chosen = labelled(_split_to_evaluate(workspace, split))
    records, fusions, notes = _usable(workspace, chosen, members)
    current = fusions.get(workspace.current_fusion or "")
    wanted = chosen_metric(
        workspace.splits.dataset().metric, metric, positive, fitted_for=current.metric if current else None
    )
    val, reported = (
        _scored(workspace, records, fusions, each, device) for each in (labelled(workspace.splits["val"]), chosen)
    )

    if dropped := chosen.samples - len(reported.samples):
        notes.append(f"{dropped:,} unreadable images are in none of these figures.")
    if chosen.name == "val":
        notes.append("Fusions and thresholds were fitted on val, so these figures flatter them.")
    notes += filter(None, [wanted.caveat(attack_flags(reported.samples))])
    groups = len(np.unique(group_codes(reported.samples)))
    resampled = grouping(reported.samples) if groups > 1 else "sample"
    if resampled != "sample" and groups < FEWEST_GROUPS:
        notes.append(f"There are only {groups} {resampled}s in {chosen.name}, so the intervals are rough.")
    members_of = {("member", each.name): [each.name] for each in records} | {
        ("fusion", name): list(fusion.members) for name, fusion in fusions.items()
    }
    declined = declines(workspace, chosen, members_of, notes)
    with_all, without = _contributions(workspace, current, wanted) if current and refit else (None, {})
    return Evaluation(
        split=chosen.name,
        metric=wanted,
        results=[
            replace(each, declined=declined.get((each.kind, each.name)))
            for each in _results(val, reported, wanted, seed)
        ],
        resampled=resampled,
        current=current.name if current else None,
        without=without,
        with_all=with_all,
        per_video=_results(val.by_video(), reported.by_video(), wanted, seed) if has(reported.samples, "video") else [],
        notes=notes,
        leaks=leaks_into(workspace, chosen, records),
    )


def _split_to_evaluate(workspace: Workspace, name: str | None) -> Split:
    dataset = workspace.splits.dataset()
    with_labels = [split for split in dataset.test_splits if dataset.splits[split].is_labelled]
    return chosen_test_split(workspace, name or (None if len(with_labels) > 1 else next(iter(with_labels), "val")))


def _usable(
    workspace: Workspace, split: Split, names: Sequence[str]
) -> tuple[list[MemberRecord], dict[str, FusionRecord], list[str]]:
    """The members and fusions that can be measured, and a note on each kind that cannot."""
    dataset, everyone = workspace.splits.dataset(), workspace.members.all()
    fusions = workspace.fusions()
    if names:
        everyone = {name: workspace.members[name] for name in names}
        fusions = {name: fusion for name, fusion in fusions.items() if set(fusion.members) <= set(names)}
    both = (dataset.splits["val"], split) if "val" in dataset.splits else (split,)
    stale = [name for name, member in everyone.items() if is_stale(member, dataset)]
    unscored = [
        name
        for name, member in everyone.items()
        if not all(workspace.members.has_scores(member, each) or (member.training and each.modalities) for each in both)
    ]
    members = {name: member for name, member in everyone.items() if name not in stale + unscored}
    stale += [name for name, fusion in fusions.items() if why_fusion_is_stale(fusion, everyone, dataset)]
    unscored += [name for name, fusion in fusions.items() if name not in stale and set(fusion.members) - set(members)]
    reasons = {"Out of date": stale, f"Without scores on val or {split.name}": unscored}
    notes = [f"{reason}, and so left out: {first_few(names)}." for reason, names in reasons.items() if names]
    if not members:
        raise PadError(" ".join(["There is no member to evaluate. Run train-member or import-scores first.", *notes]))
    return list(members.values()), {name: each for name, each in fusions.items() if name not in stale + unscored}, notes


def _scored(
    workspace: Workspace,
    members: list[MemberRecord],
    fusions: dict[str, FusionRecord],
    split: Split,
    device: str | None,
) -> Scored:
    table = member_scores(workspace, members, split, device)
    readable = ~np.isnan(table).any(axis=1)
    scores: dict[tuple[Kind, str], Floats] = {
        ("member", each.name): table[readable, place] for place, each in enumerate(members)
    }
    hard_cases: dict[tuple[Kind, str], Flags] = {}
    for name, fusion in fusions.items():
        fitted = fitted_of(fusion)
        own = np.column_stack([scores["member", each] for each in fitted.members])
        scores["fusion", name], hard_cases["fusion", name] = fitted.apply(own), fitted.hard_cases(own)
    return Scored(workspace.splits.samples(split)[readable], scores, hard_cases)


def _results(val: Scored, reported: Scored, metric: Metric, seed: int) -> list[Result]:
    samples = reported.samples
    is_attack, types = attack_flags(samples), attack_types(samples)
    groups = None if grouping(samples) == "sample" else group_codes(samples)
    val_is_attack, results = attack_flags(val.samples), []
    for (kind, name), scores in reported.scores.items():
        threshold, hard = eer_threshold(val.scores[kind, name], val_is_attack), reported.hard_cases.get((kind, name))
        results.append(
            Result(
                name=name,
                kind=kind,
                threshold=threshold,
                figures=measure(scores, is_attack, metric, threshold, types, hard),
                intervals=bootstrap_intervals(
                    scores, is_attack, metric, threshold, groups, seed, types, uncertain=hard
                ),
                uncertain=0 if hard is None else int(hard.sum()),
            )
        )
    return results


def _contributions(workspace: Workspace, fusion: FusionRecord, metric: Metric) -> tuple[float | None, dict[str, float]]:
    """The metric on val with all members, and without each."""
    if len(fusion.members) < 2:
        return None, {}
    val = val_scores(workspace, [workspace.members[name] for name in fusion.members])
    recipe = FusionRecipe.checked(fusion.recipe, f"Fusion {fusion.name}")
    log.info(f"Refitting {fusion.name} without each of its {len(fusion.members)} members")

    def figure(fitted: FittedFusion) -> float:
        return metric.value(fitted.apply(val.only(fitted.members).scores), val.is_attack, val.attack_types)

    refitted = refit_without_each(recipe, val, fusion.metric, fusion.seed)
    return figure(fitted_of(fusion)), {name: figure(fitted) for name, fitted in refitted.items()}
