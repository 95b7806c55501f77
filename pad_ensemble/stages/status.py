"""What a workspace holds and what comes next. It scores nothing, and reads no pixels or weights."""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.roles import HELD_OUT, VAL
from pad_ensemble.core.wording import command, option, switch, worded
from pad_ensemble.data.notebook import Tabular, frame_of
from pad_ensemble.members.fusions import score_versions, why_stale
from pad_ensemble.members.member import Member
from pad_ensemble.members.roster import Roster
from pad_ensemble.metrics import Metric, auc
from pad_ensemble.metrics.metric import chosen_metric
from pad_ensemble.workspace import DEFAULT_FOLDER, Workspace
from pad_ensemble.workspace.records import Dataset, Fusion
from pad_ensemble.workspace.submitted import Submitted

if TYPE_CHECKING:
    import pandas as pd

# The flags of `submit` that are not just its keywords with hyphens.
FLAGS = {"splits": "split", "list_file": "list", "columns": "column"}


@dataclass(frozen=True)
class MemberStatus:
    name: str
    # Such as "trained", "distilled", "imported" or "5 folds by subject".
    origin: str
    out_of_date: bool
    # The status's metric and the AUC, on the rows that it has held out, and how many those are.
    figure: float | None
    val_auc: float | None
    held_out: int
    # The recipe that it was trained from, and the settings in which it differs from that.
    recipe: str | None
    changes: dict[str, Any]
    seconds: float | None
    flops: int | None
    disk_bytes: int
    # The sources that it has trained on, and the splits whose scores are cached.
    sources: list[str]
    scored: list[str]


@dataclass(frozen=True)
class SubmissionStatus:
    file: Path
    written: datetime
    rows: int
    fusion: str
    members: list[str]
    # The command or call that makes it again, or else why none can.
    again: str | None
    out_of_date: str | None


@dataclass(frozen=True)
class Status(Tabular):
    workspace: str
    dataset: Dataset
    metric: Metric
    members: list[MemberStatus]
    # Members with a checkpoint: in training now, or interrupted.
    unfinished: list[str]
    fusions: list[Fusion]
    submissions: list[SubmissionStatus]
    next: str

    def to_frame(self) -> pd.DataFrame:
        """A row for each member."""
        return frame_of([vars(member) for member in self.members], "name")

    def remarks(self) -> list[str]:
        fusions = [fusion.remarks()[0] for fusion in self.fusions]
        return [f"The figure is the held-out {self.metric}.", *fusions, f"Next: {self.next}"]


def status(workspace: Workspace, metric: str | None = None, positive: str | None = None) -> Status:
    """Members are measured by the current fusion's metric, or else by the data set's."""
    dataset, stored, unfinished = (
        workspace.splits.dataset(),
        Roster(workspace).all(),
        workspace.member_folders.unfinished(),
    )
    fusions = [
        fusion.model_copy(
            update={"current": name == workspace.current_fusion, "out_of_date": why_stale(fusion, stored, dataset)}
        )
        for name, fusion in workspace.fusions().items()
    ]
    wanted = chosen_metric(
        dataset.metric, metric, positive, next((each.metric for each in fusions if each.current), None)
    )
    members = [_of_member(workspace, member, dataset, wanted) for member in stored.values()]
    submissions = [
        _of_submission(
            workspace, each, why_stale(each.fusion, stored, dataset) or _why_other_scores(each, stored, dataset)
        )
        for each in workspace.submissions.all()
    ]
    next_step = ", or ".join(_next_steps(dataset, members, unfinished, fusions, submissions))
    return Status(str(workspace.root), dataset, wanted, members, unfinished, fusions, submissions, next_step)


def _of_member(workspace: Workspace, member: Member, dataset: Dataset, metric: Metric) -> MemberStatus:
    roster, trainings, facts = Roster(workspace), member.trainings, member.facts()
    figure, area, count = _held_out_figures(workspace, member, dataset, metric)
    return MemberStatus(
        name=member.name,
        origin=member.origin,
        out_of_date=member.is_stale(dataset),
        figure=figure,
        val_auc=area,
        held_out=count,
        recipe=trainings[0].based_on if trainings else None,
        changes=trainings[0].changes if trainings else {},
        seconds=sum(each.seconds for each in trainings) if trainings else None,
        flops=facts.flops if facts and facts.flops else None,
        disk_bytes=workspace.member_folders[member.name].size_bytes(),
        sources=sorted(member.sources),
        scored=[split.name for split in dataset.splits.values() if roster.has_scores(member, split)],
    )


def _held_out_figures(
    workspace: Workspace, member: Member, dataset: Dataset, metric: Metric
) -> tuple[float | None, float | None, int]:
    from pad_ensemble.data.manifest import attack_types  # These bring pandas, which an empty workspace can do without.
    from pad_ensemble.members.scores import member_scores

    held_out = [split for split in dataset.in_use.values() if split.name in member.held_out(dataset)]
    own = [split for split in held_out if not member.sources or split.source in member.sources] or held_out
    # Whatever is missing or damaged is for the command that needs it to report, with its fix.
    with suppress(PadError):
        if splits := [split for split in own if Roster(workspace).has_scores(member, split)]:
            rows = workspace.splits.joined(HELD_OUT, splits).labelled()
            scores, types = (
                member_scores(workspace, [member], rows)[:, 0],
                attack_types(rows.samples) if metric.worst_type else None,
            )
            return metric.value(scores, rows.is_attack, types), auc(scores, rows.is_attack), rows.count
    return None, member.held_out_auc, 0


def _why_other_scores(submitted: Submitted, members: Mapping[str, Member], dataset: Dataset) -> str | None:
    now = score_versions([members[name] for name in submitted.fusion.members], dataset.in_use.values())
    changed = [name for name, then in submitted.scores.items() if now.get(name) != then]
    return f"the samples or the imported scores of {first_few(changed)} have changed" if changed else None


def _of_submission(workspace: Workspace, submitted: Submitted, out_of_date: str | None) -> SubmissionStatus:
    fusion, file = submitted.fusion, str(submitted.file)
    elsewhere = {} if workspace.root == Path(DEFAULT_FOLDER) else {"workspace": workspace.root}
    keywords = ", ".join(f"{name}={value!r}" for name, value in submitted.options.items())
    again = worded(
        shlex.join(["pad-ensemble", "submit", *_as_flags({"out": file} | submitted.options | elsewhere)]),
        f"submit(workspace, {file!r}, SubmitOptions({keywords}))",
    )
    return SubmissionStatus(
        submitted.file,
        submitted.written,
        submitted.rows,
        fusion.pinned_name,
        fusion.members,
        None if out_of_date else again,
        out_of_date,
    )


def _as_flags(options: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in options.items():
        values = [",".join(value) if isinstance(value, list) else str(value)]
        for each in [f"{ours}={theirs}" for ours, theirs in value.items()] if isinstance(value, dict) else values:
            words += [option(FLAGS.get(name, name.replace("_", "-"))), each]
    return words


def _next_steps(
    dataset: Dataset,
    members: list[MemberStatus],
    unfinished: list[str],
    fusions: list[Fusion],
    submissions: list[SubmissionStatus],
) -> list[str]:
    """Any one of them will do."""

    def importing(split: str) -> str:
        return command("import-scores", "FILE", option("split", split), option("higher", "CLASS"))

    if not dataset.playing([VAL]):
        return [command("prepare", "SOURCE"), importing(VAL)]
    up_to_date = {member.name for member in members if not member.out_of_date}
    if to_train := sorted({*unfinished, *(member.name for member in members)} - up_to_date):
        anew = [] if to_train[0] in unfinished else [switch("force")]
        return [command("train-member", "RECIPE", "SETTINGS_AS_BEFORE", option("as", to_train[0]), *anew)]
    if not members:
        return [command("train-member", worded("light32", "'light32'")), command("run", worded("quick", "'quick'"))]
    if not (current := next((each for each in fusions if each.current and not each.out_of_date), None)):
        return [command("fuse")]
    if not dataset.test_splits:
        return [command("prepare", "LIST", option("split", "test")), importing("test")]
    if any(each.again and each.fusion == current.pinned_name for each in submissions):
        return [command("report", option("out", "report.html")), command("train-member", "RECIPE")]
    which = [option("split", "NAME")] if len(dataset.test_splits) > 1 else []
    return [command("submit", option("out", "submission.csv"), *which)]
