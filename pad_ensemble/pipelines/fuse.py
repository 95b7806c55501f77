"""The fusion stage: fitting a strategy on cached val scores, and applying it to a split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pad_ensemble.datasets.manifest import attack_flags, group_codes
from pad_ensemble.errors import PadError, first_few
from pad_ensemble.fusion import (
    FittedFusion,
    FusionRecipe,
    ValScores,
    check_direction,
    fit_fusion,
    out_of_fold,
    plain_mean,
)
from pad_ensemble.metrics import Floats, Metric, eer_threshold
from pad_ensemble.pipelines.score import member_scores
from pad_ensemble.pipelines.splits import labelled
from pad_ensemble.progress import log
from pad_ensemble.recipes.files import find_recipe, merged, read_recipe, recipe_name
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.files import file_name
from pad_ensemble.workspace.records import FusionRecord, MemberRecord, Split, ValFigures


@dataclass(frozen=True)
class FuseOptions:
    # By default, every member but distilled students.
    members: Sequence[str] = ()
    # `tpr@fpr=RATE`, `auc`, `eer` or `acer`, and `attack` or `live`. By default, the data set's.
    metric: str | None = None
    positive: str | None = None
    # Recipe keys to override, such as {"k": 3} or {"normalise": "rank"}.
    changes: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    device: str | None = None


@dataclass(frozen=True)
class Fused:
    name: str
    members: list[str]
    metric: Metric
    figures: ValFigures
    threshold: float
    weights: dict[str, float]
    # How many samples of val took each branch of the rule, where it has branches.
    branches: dict[str, int]
    notes: list[str]


def fuse(
    workspace: Workspace, strategy: str | Path = "auto", name: str | None = None, options: FuseOptions | None = None
) -> Fused:
    """Fit a built-in strategy or a TOML recipe on val. It becomes the current fusion."""
    options = options or FuseOptions()
    recipe, name = load_fusion_recipe(strategy, options.changes), name or recipe_name(strategy)
    file_name("fusion", name)
    metric = chosen_metric(workspace.splits.dataset().metric, options.metric, options.positive)
    val_split = labelled(workspace.splits["val"])
    members = _chosen_members(workspace, options.members)
    val = val_scores(workspace, members, options.device)
    for member, column in zip(val.members, val.scores.T, strict=True):
        check_direction(member, column, val.is_attack)

    fitted = fit_fusion(recipe, val, metric, options.seed)
    fused = fitted.apply(val.scores)
    best = min(range(len(members)), key=lambda place: metric.cost(val.scores[:, place], val.is_attack))
    figures = ValFigures(
        fitted=metric.value(fused, val.is_attack),
        out_of_fold=out_of_fold(recipe, val, metric, options.seed),
        best_member=val.members[best],
        best_member_figure=metric.value(val.scores[:, best], val.is_attack),
        plain_mean=metric.value(plain_mean(val.scores, val.scales), val.is_attack),
    )
    record = FusionRecord(
        name=name,
        recipe=recipe.model_dump(mode="json"),
        metric=metric,
        seed=options.seed,
        members={member.name: member.fingerprint for member in members},
        val=val_split.labels,
        figures=figures,
        threshold=eer_threshold(fused, val.is_attack),
        fitted=fitted.model_dump(mode="json"),
    )
    workspace.save_fusion(record)
    workspace.make_current(name)
    notes = [
        *fitted.describe(),
        *filter(None, [metric.caveat(val.is_attack)]),
        *_without_test_scores(workspace, members),
    ]
    branches = fitted.branch_counts(val.scores)
    return Fused(name, list(val.members), metric, figures, record.threshold, fitted.weights(), branches, notes)


def fused_scores(workspace: Workspace, fusion: FusionRecord, split: Split, device: str | None = None) -> Floats:
    """The fusion's p_attack for each sample of the split, in its order. An unreadable image has NaN."""
    fitted = fitted_of(fusion)
    scores = member_scores(workspace, [workspace.members[name] for name in fitted.members], split, device)
    readable, fused = ~np.isnan(scores).any(axis=1), np.full(len(scores), np.nan)
    fused[readable] = fitted.apply(scores[readable])
    if branches := fitted.branch_counts(scores[readable]):
        log.info(
            f"{fusion.name} on {split.name}: " + ", ".join(f"{count:,} {name}" for name, count in branches.items())
        )
    return fused


def fitted_of(fusion: FusionRecord) -> FittedFusion:
    return FittedFusion.checked(fusion.fitted, f"Fusion {fusion.name}")


def val_scores(workspace: Workspace, members: Sequence[MemberRecord], device: str | None = None) -> ValScores:
    split = labelled(workspace.splits["val"])
    samples = workspace.splits.samples(split)
    subjects = group_codes(samples, "subject")
    return ValScores(
        tuple(member.name for member in members),
        tuple(member.scale for member in members),
        member_scores(workspace, members, split, device),
        attack_flags(samples),
        group_codes(samples, "video") if subjects is None else subjects,
    )


def load_fusion_recipe(strategy: str | Path, changes: Mapping[str, Any]) -> FusionRecipe:
    return FusionRecipe.checked(merged(read_recipe(find_recipe("fusion", strategy)), changes), f"Strategy {strategy}")


def chosen_metric(default: Metric, text: str | None, positive: str | None) -> Metric:
    return Metric.parse(text or str(default), positive or default.positive)


def _chosen_members(workspace: Workspace, names: Sequence[str]) -> list[MemberRecord]:
    if names:
        return [workspace.members[name] for name in dict.fromkeys(names)]
    members = workspace.members.all()
    students = [name for name, member in members.items() if member.training and member.training.teacher]
    if students:
        log.info(f"Left out, being distilled from the others: {first_few(students)}.")
    if len(students) == len(members):
        raise PadError("There are no members to fuse. Run train-member or import-scores first.")
    return [member for name, member in members.items() if name not in students]


def _without_test_scores(workspace: Workspace, members: Sequence[MemberRecord]) -> list[str]:
    dataset, imported = workspace.splits.dataset(), [member for member in members if not member.training]
    notes = []
    for name in dataset.test_splits or ["test"]:
        split = dataset.splits.get(name)
        if lacking := [each.name for each in imported if not (split and workspace.members.has_scores(each, split))]:
            notes.append(f"No {name} scores have been imported yet for {first_few(lacking)}; submit will need them.")
    return notes
