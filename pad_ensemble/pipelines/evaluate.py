"""The evaluation stage: figures for members and fusions on a labelled split, at thresholds from val."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from pad_ensemble.datasets.manifest import attack_flags, column, group_codes, has
from pad_ensemble.errors import PadError, first_few
from pad_ensemble.fusion import FusionRecipe, refit_without_each
from pad_ensemble.metrics import Figures, Floats, Metric, bootstrap_intervals, eer_threshold, measure, pool_by_video
from pad_ensemble.pipelines.fuse import chosen_metric, fitted_of, val_scores
from pad_ensemble.pipelines.score import member_scores
from pad_ensemble.pipelines.splits import chosen_test_split, labelled
from pad_ensemble.progress import log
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
    figures: Figures
    # 95% bootstrap intervals, by the names of the figures.
    intervals: dict[str, tuple[float, float]]


@dataclass(frozen=True)
class Evaluation:
    split: str
    metric: Metric
    results: list[Result]
    # What the bootstrap draws: "subject", "video" or "sample".
    resampled: str
    current: str | None
    # The metric of the current fusion, refitted without each member in turn.
    without: dict[str, float] = field(default_factory=dict)
    per_video: list[Result] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Scored:
    """The samples of a split, with one column of scores for each member and fusion."""

    samples: pd.DataFrame
    scores: dict[tuple[Kind, str], Floats]

    def by_video(self) -> "Scored":
        videos = group_codes(self.samples, "video")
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
    wanted = chosen_metric(current.metric if current else workspace.splits.dataset().metric, metric, positive)
    val, reported = (
        _scored(workspace, records, fusions, each, device) for each in (labelled(workspace.splits["val"]), chosen)
    )

    if dropped := chosen.samples - len(reported.samples):
        notes.append(f"{dropped:,} unreadable images are in none of these figures.")
    if chosen.name == "val":
        notes.append("Fusions and thresholds were fitted on val, so these figures flatter them.")
    notes += filter(None, [wanted.caveat(attack_flags(reported.samples))])
    resampled = next((name for name in ("subject", "video") if column(reported.samples, name).nunique() > 1), "sample")
    if resampled != "sample" and (groups := reported.samples[resampled].nunique()) < FEWEST_GROUPS:
        notes.append(f"There are only {groups} {resampled}s in {chosen.name}, so the intervals are rough.")
    return Evaluation(
        split=chosen.name,
        metric=wanted,
        results=_results(val, reported, wanted, resampled, seed),
        resampled=resampled,
        current=current.name if current else None,
        without=_without_each(workspace, current, reported, wanted) if current and refit else {},
        per_video=_results(val.by_video(), reported.by_video(), wanted, resampled, seed)
        if has(reported.samples, "video")
        else [],
        notes=notes,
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
        if not all(workspace.members.has_scores(member, each) or (member.training and each.planes) for each in both)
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
    for name, fusion in fusions.items():
        fitted = fitted_of(fusion)
        scores["fusion", name] = fitted.apply(np.column_stack([scores["member", each] for each in fitted.members]))
    return Scored(workspace.splits.samples(split)[readable], scores)


def _results(val: Scored, reported: Scored, metric: Metric, resampled: str, seed: int) -> list[Result]:
    is_attack, groups = attack_flags(reported.samples), group_codes(reported.samples, resampled)
    types = reported.samples["attack_type"].to_numpy(dtype=str) if has(reported.samples, "attack_type") else None
    val_is_attack, results = attack_flags(val.samples), []
    for (kind, name), scores in reported.scores.items():
        threshold = eer_threshold(val.scores[kind, name], val_is_attack)
        intervals = bootstrap_intervals(scores, is_attack, metric, threshold, groups, seed, types)
        results.append(Result(name, kind, threshold, measure(scores, is_attack, metric, threshold, types), intervals))
    return results


def _without_each(workspace: Workspace, fusion: FusionRecord, reported: Scored, metric: Metric) -> dict[str, float]:
    if len(fusion.members) < 2:
        return {}
    val = val_scores(workspace, [workspace.members[name] for name in fusion.members])
    recipe, is_attack = FusionRecipe.checked(fusion.recipe, f"Fusion {fusion.name}"), attack_flags(reported.samples)
    log.info(f"Refitting {fusion.name} without each of its {len(fusion.members)} members")
    figures = {}
    for name, refitted in refit_without_each(recipe, val, fusion.metric, fusion.seed).items():
        val_fused, fused = (
            refitted.apply(np.column_stack([columns[member] for member in refitted.members]))
            for columns in (
                dict(zip(val.members, val.scores.T, strict=True)),
                {each: reported.scores["member", each] for each in val.members},
            )
        )
        figures[name] = measure(fused, is_attack, metric, eer_threshold(val_fused, val.is_attack)).metric
    return figures
