"""The fusion stage: fitting a strategy on cached val scores, and applying it to a split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.progress import log
from pad_ensemble.data.groups import group_codes, grouping
from pad_ensemble.data.manifest import attack_flags, attack_types
from pad_ensemble.fusion import (
    FittedFusion,
    FusionRecipe,
    ValScores,
    check_direction,
    fit_fusion,
    out_of_fold,
    plain_mean,
)
from pad_ensemble.metrics import Metric, eer_threshold
from pad_ensemble.recipes.extending import load_recipe
from pad_ensemble.recipes.files import merged, recipe_name
from pad_ensemble.stages.leaks import leaks_into
from pad_ensemble.stages.score import member_scores
from pad_ensemble.stages.splits import labelled
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import FusionMetrics, FusionRecord, MemberRecord, Split

# Members stand in a fusion's name up to this many characters.
LONGEST_LISTED = 24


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
    figures: FusionMetrics
    threshold: float
    weights: dict[str, float]
    # How many samples of val took each branch of the rule, where it has branches.
    branches: dict[str, int]
    notes: list[str]
    # What flatters the figures of val further.
    leaks: list[str]


def fuse(
    workspace: Workspace, strategy: str | Path = "auto", name: str | None = None, options: FuseOptions | None = None
) -> Fused:
    """Fit a built-in strategy or a TOML recipe on val. It becomes the current fusion."""
    return fit_and_save(workspace, strategy, name, options or FuseOptions())[1]


def fit_and_save(
    workspace: Workspace, strategy: str | Path, name: str | None, options: FuseOptions
) -> tuple[FusionRecord, Fused]:
    """Also gives the record, since another command may change what is stored or current at any time."""
    recipe = load_fusion_recipe(strategy, options.changes)
    name = name or _default_name(workspace, recipe_name(strategy), options.members)
    earlier = workspace.find_fusion(name)
    metric = chosen_metric(workspace.splits.dataset().metric, options.metric, options.positive)
    val_split = labelled(workspace.splits["val"])
    members = _chosen_members(workspace, options.members)
    val = val_scores(workspace, members, options.device)
    for member, column in zip(members, val.scores.T, strict=True):
        check_direction(member.name, column, val.is_attack, member.scale)

    fitted = fit_fusion(recipe, val, metric, options.seed)
    fused = fitted.apply(val.scores)
    figure = partial(metric.value, is_attack=val.is_attack, attack_types=val.attack_types)
    best = metric.best_of(val.scores.T, val.is_attack, val.attack_types)
    figures = FusionMetrics(
        fitted=figure(fused),
        out_of_fold=out_of_fold(recipe, val, metric, options.seed),
        best_member=val.members[best],
        best_member_figure=figure(val.scores[:, best]),
        plain_mean=figure(plain_mean(val.scores, val.scales)),
    )
    record = FusionRecord(
        name=name,
        recipe=recipe.model_dump(mode="json"),
        metric=metric,
        seed=options.seed,
        members={member.name: member.scoring_fingerprint for member in members},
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
        *_what_it_replaces(earlier, record),
    ]
    return record, Fused(
        name=name,
        members=list(val.members),
        metric=metric,
        figures=figures,
        threshold=record.threshold,
        weights=fitted.weights(),
        branches=fitted.branch_counts(val.scores),
        notes=notes,
        leaks=leaks_into(workspace, val_split, members),
    )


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
    return ValScores(
        tuple(member.name for member in members),
        tuple(member.scale for member in members),
        member_scores(workspace, members, split, device),
        attack_flags(samples),
        None if grouping(samples) == "sample" else group_codes(samples),
        attack_types(samples),
    )


def load_fusion_recipe(strategy: str | Path, changes: Mapping[str, Any]) -> FusionRecipe:
    return FusionRecipe.checked(merged(load_recipe("fusion", strategy), changes), f"Strategy {strategy}")


def chosen_metric(default: Metric, text: str | None, positive: str | None, fitted_for: Metric | None = None) -> Metric:
    """Where a data set defines ACER by the worst attack type, `acer` means that."""
    metric = Metric.parse(text or str(fitted_for or default), positive or (fitted_for or default).positive)
    return metric.model_copy(update={"worst_type": metric.worst_type or default.worst_type})


def _default_name(workspace: Workspace, strategy: str, members: Sequence[str]) -> str:
    """The strategy's, unless a choice of members would then take the place of a fusion that has others."""
    earlier, chosen = workspace.find_fusion(strategy), sorted(set(members))
    if not (chosen and earlier) or earlier.members.keys() <= set(chosen):
        return strategy
    listed = "+".join(chosen)
    name = f"{strategy}-{listed if len(listed) <= LONGEST_LISTED else fingerprint(chosen)[:6]}"
    log.warning(f"The fusion {strategy} has other members, so it is kept, and this one is named {name}.")
    return name


def _what_it_replaces(earlier: FusionRecord | None, new: FusionRecord) -> list[str]:
    def settings(fusion: FusionRecord) -> tuple[object, ...]:
        return set(fusion.members), fusion.recipe, fusion.metric, fusion.seed

    if earlier is None or settings(earlier) == settings(new):
        return []
    return [
        f"This replaces the earlier {new.name}, of {first_few(earlier.members)} for {earlier.metric}. "
        "To keep both another time, name one with --as."
    ]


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
