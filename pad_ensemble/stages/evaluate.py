"""`evaluate`: the metrics of members and fusions on a labelled split, at thresholds from their held-out rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Flags
from pad_ensemble.core.errors import PadError, first_few, unknown
from pad_ensemble.core.progress import progress_bar
from pad_ensemble.core.roles import HELD_OUT, VAL
from pad_ensemble.core.wording import either
from pad_ensemble.data.manifest import has
from pad_ensemble.data.notebook import Tabular, frame_of
from pad_ensemble.fusion import refit_without_each
from pad_ensemble.members.declines import declines
from pad_ensemble.members.fused import fitted_on, holding_out, select
from pad_ensemble.members.fusions import why_stale
from pad_ensemble.members.held_out import held_out, val_scores
from pad_ensemble.members.leaks import leaks_into
from pad_ensemble.members.measuring import Result, scored_models
from pad_ensemble.members.member import Member
from pad_ensemble.members.needs import scorable, why_unscorable
from pad_ensemble.members.roster import Roster
from pad_ensemble.metrics import Metric
from pad_ensemble.metrics.metric import chosen_metric
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Fusion
from pad_ensemble.workspace.selections import Selection


@dataclass(frozen=True)
class Evaluation(Tabular):
    split: str
    metric: Metric
    results: list[Result]
    # What the bootstrap draws: "subject", "video" or "sample".
    resampled: str
    current: str | None
    # The current fusion's metric on its held-out rows, refitted without each member in turn, and with them all. It is
    # never of a test split, since members are chosen by it.
    without: dict[str, float] = field(default_factory=dict)
    with_all: float | None = None
    per_video: list[Result] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # What the split shares with the samples that members and fusions learnt from.
    leaks: list[str] = field(default_factory=list)

    def to_frame(self) -> pd.DataFrame:
        """A row for each member and fusion. `metric_low` and `metric_high` are the ends of that figure's interval."""

        def row(result: Result) -> dict[str, object]:
            figures = {name: value for name, value in vars(result.figures).items() if name != "apcer_by_type"}
            ends = {
                f"{name}_{end}": value
                for name in ("metric", "acer")
                for end, value in zip(("low", "high"), result.intervals[name], strict=True)
            }
            return {"name": result.name, "kind": result.kind, **figures, **ends, "threshold": result.threshold}

        return frame_of(list(map(row, self.results)), "name")

    def remarks(self) -> list[str]:
        return [f"On {self.split}, where the metric is {self.metric}.", *self.leaks, *self.notes]


def evaluate(
    workspace: Workspace,
    split: str | None = None,
    metric: str | None = None,
    positive: str | None = None,
    members: Sequence[str] = (),
    seed: int = 0,
    device: str | None = None,
    refit: bool = True,
    by: Literal["domain"] | None = None,
) -> Evaluation:
    """By default on the labelled test split, or else the held-out rows, and by the current fusion's metric.

    `refit` measures each member's contribution, which costs one fit of the fusion per member.
    """
    if by not in (None, "domain"):
        raise unknown("grouping", str(by), ["domain"])
    dataset, notes = workspace.splits.dataset(), list[str]()
    chosen = measured_split(workspace, split, members, notes).labelled()
    usable, fusions = _usable(workspace, chosen, members, notes)
    current = next((fusion for fusion in fusions if fusion.name == workspace.current_fusion), None)
    wanted = chosen_metric(dataset.metric, metric, positive, fitted_for=current.metric if current else None)
    models, readable = scored_models(workspace, usable, fusions, chosen, device)

    reported, domains = models[0].reported, chosen.domains.to_numpy(dtype=str)[readable] if by else None
    resampled = reported.resampled(chosen.name, notes)
    notes += _caveats(workspace, chosen, readable, usable, fusions)
    notes += filter(None, [wanted.caveat(reported.is_attack)])
    members_of = {("member", member.name): [member] for member in usable}
    members_of |= {
        ("fusion", each.name): [member for member in usable if member.name in each.members] for each in fusions
    }
    declined = declines(workspace, chosen, members_of, notes)
    with_all, without = _contributions(workspace, current, wanted) if current and refit else (None, {})
    return Evaluation(
        split=chosen.name,
        metric=wanted,
        results=[
            replace(each.result(wanted, seed, domains), declined=declined.get((each.kind, each.name)))
            for each in models
        ],
        resampled=resampled,
        current=current.name if current else None,
        without=without,
        with_all=with_all,
        per_video=[each.by_video().result(wanted, seed) for each in models] if has(reported.samples, "video") else [],
        notes=notes,
        leaks=leaks_into(workspace, chosen, usable, fusions),
    )


def measured_split(workspace: Workspace, name: str | None, members: Sequence[str], notes: list[str]) -> Selection:
    """The one named, or else the labelled test split, or else the held-out rows."""
    if name:
        return select(workspace, name, members)
    dataset = workspace.splits.dataset()
    tests = dataset.playing(dataset.test_splits)
    labelled = [split for split in tests if split.is_labelled]
    if len(roles := {split.role for split in labelled}) > 1:
        return workspace.splits.select_test(None)
    if not roles:
        return select(workspace, HELD_OUT, members)
    if others := [split.name for split in tests if split.role in roles and not split.is_labelled]:
        notes.append(f"Left out, lacking labels: {first_few(others)}.")
    return workspace.splits.joined(
        labelled[0].role if not others else ",".join(split.name for split in labelled), labelled
    )


def _usable(
    workspace: Workspace, chosen: Selection, names: Sequence[str], notes: list[str]
) -> tuple[list[Member], list[Fusion]]:
    """The members and fusions that can be measured. The others are named in `notes`."""
    dataset, roster = workspace.splits.dataset(), Roster(workspace)
    everyone = roster.all()
    asked = roster.named(names) or list(everyone.values())
    members = scorable(workspace, holding_out(workspace, asked, chosen, notes), chosen.splits, notes)
    vals = dataset.playing([VAL])
    if unfitted := [each.name for each in members if all(why_unscorable(workspace, each, [val]) for val in vals)]:
        notes.append(f"Without scores on val, and so left out: {first_few(unfitted)}.")
    if not (members := [member for member in members if member.name not in unfitted]):
        raise PadError(
            " ".join([f"There is no member to evaluate. Run {either('train-member', 'import-scores')} first.", *notes])
        )

    fusions = [
        each
        for each in workspace.fusions().values()
        if not names or set(each.members) <= {member.name for member in asked}
    ]
    stale = [each.name for each in fusions if why_stale(each, everyone, dataset)]
    short = [
        each.name
        for each in fusions
        if each.name not in stale and set(each.members) - {member.name for member in members}
    ]
    for reason, left_out in {"Out of date": stale, "Short of a member": short}.items():
        if left_out:
            notes.append(f"{reason}, and so left out: {first_few(left_out)}.")
    return members, [each for each in fusions if each.name not in stale + short]


def _caveats(
    workspace: Workspace, chosen: Selection, readable: Flags, members: Sequence[Member], fusions: Sequence[Fusion]
) -> Iterator[str]:
    if not readable.all():
        yield f"{np.sum(~readable):,} unreadable images are in none of these figures."
    fitted = {name for fusion in fusions for name in fusion.fitted_on}
    fitted |= {split.name for member in members for split in held_out(workspace, [member]).splits}
    if shared := [split.name for split in chosen.splits if split.name in fitted]:
        yield f"Fusions and thresholds were fitted on {first_few(shared)}, so these figures flatter them."


def _contributions(workspace: Workspace, fusion: Fusion, metric: Metric) -> tuple[float | None, dict[str, float]]:
    """The metric on the fusion's held-out rows with all members, and without each."""
    if len(fusion.members) < 2:
        return None, {}
    recipe, rows = fusion.settings, fitted_on(workspace, fusion)
    val = val_scores(workspace, Roster(workspace).named(fusion.members), rows).rows(rows.counted(recipe.balance))
    figures: dict[str | None, float] = {}
    with progress_bar(f"refitting {fusion.name}", len(fusion.members) + 1, "fit") as bar:
        for absent, fused in refit_without_each(recipe, val, fusion.metric, fusion.seed):
            figures[absent] = metric.value(fused, val.is_attack, val.attack_types)
            bar.update()
    return figures[None], {name: figures[name] for name in fusion.members}
