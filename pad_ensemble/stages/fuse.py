"""`fuse`: fitting a strategy on the members' held-out scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.files import file_name
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.progress import log
from pad_ensemble.core.roles import VAL
from pad_ensemble.core.settings import Options
from pad_ensemble.core.wording import either, option
from pad_ensemble.data.groups import grouping
from pad_ensemble.fusion import (
    ValScores,
    check_direction,
    fit_fusion,
    out_of_fold,
    plain_mean,
)
from pad_ensemble.members.held_out import held_out, val_scores
from pad_ensemble.members.leaks import leaks_into
from pad_ensemble.members.member import Member
from pad_ensemble.members.needs import why_unscorable
from pad_ensemble.members.out_of_fold import keep_out_of_fold, verdicts_on_rivals
from pad_ensemble.members.roster import Roster
from pad_ensemble.metrics import Metric, eer_threshold
from pad_ensemble.metrics.bootstrap import Resamples
from pad_ensemble.metrics.metric import chosen_metric
from pad_ensemble.metrics.steady import steady_draws, steady_value
from pad_ensemble.recipes.files import recipe_name
from pad_ensemble.recipes.fusions import load_fusion_recipe
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Fusion, FusionMetrics
from pad_ensemble.workspace.selections import Selection

# Members stand in a fusion's name up to this many characters.
LONGEST_LISTED = 24


@dataclass(frozen=True)
class FuseOptions(Options):
    # By default, every member but distilled students, of which pso-topk and main-aux may keep only some.
    members: Sequence[str] = ()
    # `tpr@fpr=RATE`, `auc`, `eer` or `acer`, and `attack` or `live`. By default, the data set's.
    metric: str | None = None
    positive: str | None = None
    # Recipe keys to override, such as {"k": 3} or {"normalise": "rank"}.
    changes: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    device: str | None = None
    # The sources to fit on. By default, those that any of the members trained on.
    data: Sequence[str] = ()
    # Members to leave out.
    exclude: Sequence[str] = ()


def fuse(
    workspace: Workspace, strategy: str | Path = "auto", name: str | None = None, options: FuseOptions | None = None
) -> Fusion:
    """Fit a built-in strategy or a TOML recipe on the rows that all members hold out, and make it current."""
    options = options or FuseOptions()
    recipe = load_fusion_recipe(strategy, options.changes)
    if name:
        file_name("fusion", name)
    metric = chosen_metric(workspace.splits.dataset().metric, options.metric, options.positive)
    workspace.splits.select(VAL)  # Having no val is the first thing to say.
    members = _chosen_members(workspace, options.members, options.exclude)
    name = name or _default_name(workspace, recipe_name(strategy), members, options)
    earlier = workspace.find_fusion(name)
    rows = held_out(workspace, members, options.data)
    counted = rows.counted(recipe.balance)
    val = val_scores(workspace, members, rows, options.device).rows(counted)
    for member, column in zip(members, val.scores.T, strict=True):
        check_direction(member.name, column, val.is_attack, member.scale)

    choose = not options.members
    fitted = fit_fusion(recipe, val, metric, options.seed, choose)
    labels = {split.name: split.labels for split in rows.splits}
    members, scores = [each for each in members if each.name in fitted.members], val.only(fitted.members).scores
    fused, folded = fitted.apply(scores), out_of_fold(recipe, val, metric, options.seed, choose)
    figures = _beside_baselines(fused, val, metric)
    if folded is not None:
        drawn = Resamples(val.is_attack, val.subjects, options.seed)
        draws = steady_draws(folded, drawn, metric, val.attack_types)
        out_of_fold_figures = {
            "out_of_fold": steady_value(folded, val.is_attack, metric, val.attack_types),
            "interval": drawn.interval(draws, "metric", metric),
            "resampled": grouping(rows.samples) if drawn.are_groups else "sample",
        }
        figures = figures.model_copy(update=out_of_fold_figures)
    fusion = Fusion(
        name=name,
        recipe=recipe.model_dump(mode="json"),
        metric=metric,
        seed=options.seed,
        versions={member.name: member.version(labels) for member in members},
        fitted_on=labels,
        samples=rows.count,
        figures=figures,
        threshold=eer_threshold(fused, val.is_attack),
        fitted=fitted,
        branches=fitted.branch_counts(scores),
        leaks=leaks_into(workspace, rows, members),
    )
    workspace.save_fusion(fusion)
    workspace.make_current(name)
    verdicts: list[str] = []
    if folded is not None:
        keep_out_of_fold(workspace, fusion, folded)
        verdicts += verdicts_on_rivals(workspace, fusion, val, counted, drawn, draws)
    notes = [
        *_which_rows(workspace, members, rows),
        *(
            []
            if isinstance(counted, slice)
            else ["Each domain counts equally, in the fit, the threshold and these figures."]
        ),
        *fitted.describe(),
        *filter(None, [metric.caveat(val.is_attack)]),
        *_without_test_scores(workspace, members),
        *_what_it_replaces(earlier, fusion),
        *verdicts,
    ]
    return fusion.model_copy(update={"notes": notes})


def _beside_baselines(fused: Floats, val: ValScores, metric: Metric) -> FusionMetrics:
    best = metric.best_of(val.scores.T, val.is_attack, val.attack_types)
    columns = {
        "fitted": fused,
        "best_member_figure": val.scores[:, best],
        "plain_mean": plain_mean(val.scores, val.scales),
    }
    figures = {name: metric.value(scores, val.is_attack, val.attack_types) for name, scores in columns.items()}
    steadied = {
        name: steady_value(each[None], val.is_attack, metric, val.attack_types) for name, each in columns.items()
    }
    return FusionMetrics.model_validate(
        figures | {"out_of_fold": None, "best_member": val.members[best], "steadied": steadied}
    )


def _which_rows(workspace: Workspace, members: Sequence[Member], rows: Selection) -> list[str]:
    """Said only where there is more to choose from than one val."""
    dataset, used = workspace.splits.dataset(), [split.name for split in rows.splits]
    offered = {name for member in members for name in member.held_out(dataset)}
    if offered == {VAL}:
        return []
    rest = f" Not on {first_few(sorted(unused))}." if (unused := offered - set(used)) else ""
    return [f"Fitted on the {rows.count:,} samples that all members have held out, of {first_few(used)}.{rest}"]


def _default_name(workspace: Workspace, strategy: str, members: Sequence[Member], options: FuseOptions) -> str:
    """The strategy's, unless a choice of members would then take the place of a fusion that has others."""
    earlier, chosen = workspace.find_fusion(strategy), sorted(member.name for member in members)
    if not (earlier and (options.members or options.exclude)) or set(earlier.members) <= set(chosen):
        return strategy
    listed = "+".join(chosen) if options.members else "without-" + "+".join(sorted(set(options.exclude)))
    name = f"{strategy}-{listed if len(listed) <= LONGEST_LISTED else fingerprint(chosen)[:6]}"
    log.warning(f"The fusion {strategy} has other members, so it is kept, and this one is named {name}.")
    return name


def _what_it_replaces(earlier: Fusion | None, new: Fusion) -> list[str]:
    def settings(fusion: Fusion) -> tuple[object, ...]:
        return set(fusion.members), fusion.settings, fusion.metric, fusion.seed

    if earlier is None or settings(earlier) == settings(new):
        return []
    return [
        f"This replaces the earlier {new.name}, of {first_few(earlier.members)} for {earlier.metric}. "
        f"To keep both another time, name one with {option('as')}."
    ]


def _chosen_members(workspace: Workspace, names: Sequence[str], excluded: Sequence[str]) -> list[Member]:
    roster = Roster(workspace)
    members, left_out = (
        roster.named(names) or list(roster.all().values()),
        [each.name for each in roster.named(excluded)],
    )
    if students := [each.name for each in members if not names and any(run.teacher for run in each.trainings)]:
        log.info(f"Left out, being distilled from the others: {first_few(students)}.")
    if not (members := [member for member in members if member.name not in (*students, *left_out)]):
        fix = (
            f"Name fewer in {option('exclude')}."
            if excluded
            else f"Run {either('train-member', 'import-scores')} first."
        )
        raise PadError(f"There are no members to fuse. {fix}")
    return members


def _without_test_scores(workspace: Workspace, members: Sequence[Member]) -> list[str]:
    dataset, imported = workspace.splits.dataset(), [member for member in members if member.facts() is None]
    notes = []
    for role in dataset.test_splits or ["test"]:
        splits = dataset.playing([role])[:1]
        if lacking := [each.name for each in imported if not splits or why_unscorable(workspace, each, splits)]:
            notes.append(f"No {role} scores have been imported yet for {first_few(lacking)}; submit will need them.")
    return notes
