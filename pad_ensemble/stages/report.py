"""The report stage: gathering what a workspace can show, and writing it as one HTML page."""

from dataclasses import dataclass, replace
from pathlib import Path

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.data.synthetic import FILE_PREFIX
from pad_ensemble.report.contents import Contents, Fusion, Measured, Model, Part, Trained
from pad_ensemble.report.page import is_report, render_page
from pad_ensemble.stages.evaluate import Evaluation, Result, evaluate
from pad_ensemble.stages.fuse import fitted_of, fused_scores
from pad_ensemble.stages.leaks import check_leaks
from pad_ensemble.stages.score import member_scores
from pad_ensemble.stages.splits import chosen_test_split
from pad_ensemble.stages.status import Status, status
from pad_ensemble.stages.trained import views_of
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Split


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
    state, out = status(workspace), Path(out)
    if not state.dataset.splits:
        raise PadError(f"The workspace {workspace.root} has nothing to report. Start with prepare or import-scores.")
    workspace.outputs.require_replaceable(out, "report", is_report)
    contents = _contents(workspace, state, split, images, seed, device)
    with workspace.outputs.writing(out) as draft:
        draft.write_bytes(render_page(contents).encode(errors="replace"))
    measured, leaks = contents.measured, [check.finding for check in contents.checks if check.verdict == "leak"]
    return Reported(out, measured.part.name if measured else None, measured.leader.name if measured else None, leaks)


def _contents(
    workspace: Workspace, state: Status, split: str | None, images: bool, seed: int, device: str | None
) -> Contents:
    parts = {
        name: Part(
            each, workspace.splits.samples(each), workspace.splits.store(each) if images and each.modalities else None
        )
        for name, each in state.dataset.splits.items()
        if not each.left_over
    }
    measured, wanted = None, [split] if split else state.dataset.test_splits
    if chosen := _split_to_measure(workspace, state, wanted):
        evaluation = evaluate(workspace, chosen, seed=seed, device=device)
        if wanted and chosen not in wanted:
            note = f"There are no figures for {first_few(wanted)}: that takes scores, and labels of both classes."
            evaluation = replace(evaluation, notes=[note, *evaluation.notes])
        measured = _measured(workspace, evaluation, parts)
    return Contents(
        title=workspace.root.resolve().name,
        synthetic=all(part.samples["id"].str.startswith(FILE_PREFIX).all() for part in parts.values()),
        parts=list(parts.values()),
        checks=check_leaks(workspace),
        measured=measured,
        next_step=state.next,
    )


def _split_to_measure(workspace: Workspace, state: Status, wanted: list[str]) -> str | None:
    """The one of `wanted` that can be measured, or else val, or else none: a report shows what there is."""

    def measurable(split: Split) -> bool:
        has_model = any(
            not member.out_of_date
            and ({"val", split.name} <= set(member.scored) or (member.origin != "imported" and split.modalities))
            for member in state.members
        )
        return has_model and split.is_labelled and split.live > 0 and split.attack > 0

    names = [name for name in wanted if measurable(workspace.splits[name])] or ["val"]
    if "val" not in state.dataset.splits or not measurable(workspace.splits["val"]):
        return None
    return chosen_test_split(workspace, names[0] if len(names) == 1 else None).name


def _measured(workspace: Workspace, evaluation: Evaluation, parts: dict[str, Part]) -> Measured:
    records = {each.name: workspace.members[each.name] for each in evaluation.results if each.kind == "member"}
    # Other splits are shown where their scores are at hand, but none is scored for the page's sake.
    scored = [
        part.split
        for part in parts.values()
        if all(workspace.members.has_scores(member, part.split) for member in records.values())
    ]
    tables = {split.name: member_scores(workspace, list(records.values()), split) for split in scored}
    per_video = {(each.kind, each.name): each.figures for each in evaluation.per_video}

    def scores(result: Result) -> dict[str, Floats]:
        if result.kind == "member":
            return {split: table[:, list(records).index(result.name)] for split, table in tables.items()}
        splits = scored if result.name == evaluation.current else [parts[evaluation.split].split]
        return {split.name: fused_scores(workspace, workspace.fusion(result.name), split) for split in splits}

    def hard_cases(result: Result) -> dict[str, Flags]:
        if not result.uncertain:
            return {}
        fitted = fitted_of(workspace.fusion(result.name))
        columns = [list(records).index(name) for name in fitted.members]
        return {split: fitted.hard_cases(table[:, columns]) for split, table in tables.items()}

    models = {
        (each.kind, each.name): Model(
            **vars(each),
            scale=records[each.name].scale if each.kind == "member" else "probability",
            per_video=per_video.get((each.kind, each.name)),
            scores=scores(each),
            hard_cases=hard_cases(each),
        )
        for each in evaluation.results
    }

    members = [models["member", name] for name in records]
    best = members[evaluation.metric.best_of((each.scores["val"] for each in members), parts["val"].is_attack)]
    current = workspace.fusion(evaluation.current) if evaluation.current else None
    return Measured(
        part=parts[evaluation.split],
        val=parts["val"],
        metric=evaluation.metric,
        models=list(models.values()),
        leader=models["fusion", current.name] if current else best,
        best_on_val=best,
        fusion=Fusion(fitted_of(current), current.figures, evaluation.without, evaluation.with_all)
        if current
        else None,
        trained={name: Trained(each.training, views_of(each)) for name, each in records.items() if each.training},
        resampled=evaluation.resampled,
        notes=evaluation.notes,
        leaks=evaluation.leaks,
    )
