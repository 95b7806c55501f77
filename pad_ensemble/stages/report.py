"""`report`: gathering what a workspace can show, and writing it as one HTML page."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.roles import HELD_OUT, VAL
from pad_ensemble.core.wording import either, speaking_as_command
from pad_ensemble.data.synthetic import FILE_PREFIX
from pad_ensemble.members.fused import fused_scores, select
from pad_ensemble.members.held_out import held_out
from pad_ensemble.members.leaks import check_leaks
from pad_ensemble.members.measuring import Result
from pad_ensemble.members.needs import scorable, why_unscorable
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.scores import member_scores
from pad_ensemble.report.contents import Contents, Measured, Model, Part
from pad_ensemble.report.page import is_report, render_page
from pad_ensemble.stages.evaluate import Evaluation, evaluate
from pad_ensemble.stages.status import Status, status
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.selections import Selection


@dataclass(frozen=True)
class Reported:
    file: Path
    # The split that the figures are of, and the fusion or member that the page leads with. None without members.
    split: str | None
    leader: str | None
    leaks: list[str]


def write_report(
    workspace: Workspace,
    out: str | Path,
    split: str | None = None,
    images: bool = True,
    seed: int = 0,
    device: str | None = None,
) -> Reported:
    """One offline page. Its figures are of `split`: by default the labelled test split, or else val."""
    with speaking_as_command():  # The page names the next command, whoever asked for it.
        state, out = status(workspace), Path(out)
    if not state.dataset.splits:
        raise PadError(
            f"The workspace {workspace.root} has nothing to report. Start with {either('prepare', 'import-scores')}."
        )
    workspace.outputs.require_replaceable(out, "report", is_report)
    contents = _contents(workspace, state, split, images, seed, device)
    with workspace.outputs.writing(out) as draft:
        draft.write_bytes(render_page(contents).encode(errors="replace"))
    measured, leaks = contents.measured, [check.finding for check in contents.checks if check.verdict == "leak"]
    return Reported(out, measured.part.name if measured else None, measured.leader.name if measured else None, leaks)


def _contents(
    workspace: Workspace, state: Status, split: str | None, images: bool, seed: int, device: str | None
) -> Contents:
    # With several sources, `test` is that of all, and the main one's is `main/test`.
    names = [
        each.name if len(state.dataset.sources) == 1 else f"{each.source}/{each.role}"
        for each in state.dataset.in_use.values()
    ]
    parts = [_part(workspace.splits.select(name), images) for name in names]
    measured, wanted = None, [split] if split else state.dataset.test_splits
    if chosen := _to_measure(workspace, wanted):
        by: Literal["domain"] | None = "domain" if chosen.domains.nunique() > 1 else None
        evaluation = evaluate(workspace, chosen.name, seed=seed, device=device, by=by)
        if wanted and not any(select(workspace, name) is chosen for name in wanted):
            note = f"There are no figures for {first_few(wanted)}: that takes scores, and labels of both classes."
            evaluation = replace(evaluation, notes=[note, *evaluation.notes])
        measured = _measured(workspace, evaluation, _part(chosen, images), parts, images, device)
    return Contents(
        title=workspace.root.resolve().name,
        synthetic=all(part.samples["id"].str.startswith(FILE_PREFIX).all() for part in parts),
        parts=parts,
        checks=check_leaks(workspace),
        measured=measured,
        next_step=state.next,
    )


def _part(selection: Selection, images: bool) -> Part:
    rows = None if len(selection.rows) == selection.count else selection.first_rows
    return Part(selection, selection.store(rows) if images and selection.has_images else None)


def _to_measure(workspace: Workspace, wanted: Sequence[str]) -> Selection | None:
    """The one of `wanted` that can be measured, or else the held-out rows, or else none."""
    vals = [val for val in workspace.splits.dataset().playing([VAL]) if val.is_labelled]
    members = [
        each
        for each in Roster(workspace).all().values()
        if not all(why_unscorable(workspace, each, [val]) for val in vals)
    ]
    asked = [select(workspace, name) for name in wanted]
    if not (members and workspace.splits.joined(VAL, vals).is_measurable):
        return None
    measurable = [each for each in asked if each.is_measurable and scorable(workspace, members, each.splits, [])]
    if len(measurable) > 1:
        return workspace.splits.select_test(None)
    return measurable[0] if measurable else select(workspace, HELD_OUT)


def _measured(
    workspace: Workspace,
    evaluation: Evaluation,
    reported: Part,
    parts: Sequence[Part],
    images: bool,
    device: str | None,
) -> Measured:
    roster, fusions = Roster(workspace), workspace.fusions()
    members = {each.name: roster[each.name] for each in evaluation.results if each.kind == "member"}
    val = _part(held_out(workspace, list(members.values())), images)
    # Other splits are shown where their scores are at hand, but none is scored for the page's sake.
    at_hand = [
        part for part in parts if all(roster.has_scores(each, part.selection.splits[0]) for each in members.values())
    ]
    shown = {part.name: part.selection for part in (*at_hand, val, reported)}
    tables = {name: member_scores(workspace, list(members.values()), each, device) for name, each in shown.items()}
    per_video = {(each.kind, each.name): each.figures for each in evaluation.per_video}

    def scores(result: Result) -> dict[str, Floats]:
        if result.kind == "member":
            return {name: table[:, list(members).index(result.name)] for name, table in tables.items()}
        names = shown if result.name == evaluation.current else [reported.name]
        return {name: fused_scores(workspace, fusions[result.name], shown[name]) for name in names}

    def hard_cases(result: Result) -> dict[str, Flags]:
        if not result.uncertain:
            return {}
        fitted = fusions[result.name].fitted
        columns = [list(members).index(name) for name in fitted.members]
        return {name: fitted.hard_cases(table[:, columns]) for name, table in tables.items()}

    models = {
        (each.kind, each.name): Model(
            **vars(each),
            scale=members[each.name].scale if each.kind == "member" else "probability",
            per_video=per_video.get((each.kind, each.name)),
            scores=scores(each),
            hard_cases=hard_cases(each),
        )
        for each in evaluation.results
    }
    best = models["member", list(members)[evaluation.metric.best_of(tables[val.name].T, val.is_attack)]]
    return Measured(
        part=reported,
        val=val,
        metric=evaluation.metric,
        models=list(models.values()),
        leader=models["fusion", evaluation.current] if evaluation.current else best,
        best_on_val=best,
        fusion=fusions.get(evaluation.current or ""),
        without=evaluation.without,
        with_all=evaluation.with_all,
        by_name=members,
        resampled=evaluation.resampled,
        notes=evaluation.notes,
        leaks=evaluation.leaks,
    )
