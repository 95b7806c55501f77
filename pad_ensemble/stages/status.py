"""What a workspace holds and what comes next. It reads only small JSON files."""

from dataclasses import dataclass

from pad_ensemble.workspace import Workspace, is_stale, why_fusion_is_stale
from pad_ensemble.workspace.records import Dataset, FusionMetrics


@dataclass(frozen=True)
class MemberStatus:
    name: str
    # "trained", "distilled" or "imported"
    origin: str
    out_of_date: bool
    val_auc: float | None
    scored: list[str]


@dataclass(frozen=True)
class FusionStatus:
    name: str
    current: bool
    members: list[str]
    metric: str
    figures: FusionMetrics
    # The reason, where it is.
    out_of_date: str | None


@dataclass(frozen=True)
class Status:
    workspace: str
    dataset: Dataset
    members: list[MemberStatus]
    # Members with a checkpoint: in training now, or interrupted.
    unfinished: list[str]
    fusions: list[FusionStatus]
    next: str


def status(workspace: Workspace) -> Status:
    dataset, records, unfinished = workspace.splits.dataset(), workspace.members.all(), workspace.members.unfinished()
    members = [
        MemberStatus(
            name,
            "imported" if not record.training else "distilled" if record.training.teacher else "trained",
            is_stale(record, dataset),
            record.training.val_auc if record.training else None,
            [split.name for split in dataset.splits.values() if workspace.members.has_scores(record, split)],
        )
        for name, record in records.items()
    ]
    fusions = [
        FusionStatus(
            name,
            name == workspace.current_fusion,
            list(fusion.members),
            str(fusion.metric),
            fusion.figures,
            why_fusion_is_stale(fusion, records, dataset),
        )
        for name, fusion in workspace.fusions().items()
    ]
    return Status(
        str(workspace.root), dataset, members, unfinished, fusions, _next_step(dataset, members, unfinished, fusions)
    )


def _next_step(
    dataset: Dataset, members: list[MemberStatus], unfinished: list[str], fusions: list[FusionStatus]
) -> str:
    if "val" not in dataset.splits:
        return "prepare SOURCE, or import-scores FILE --split val"
    current = {member.name for member in members if not member.out_of_date}
    if to_train := sorted({*unfinished, *(member.name for member in members)} - current):
        return f"train-member, as when {to_train[0]} was started" + (
            "" if to_train[0] in unfinished else ", with --force"
        )
    if not members:
        return "train-member light32, or run quick"
    if not any(fusion.current and not fusion.out_of_date for fusion in fusions):
        return "fuse"
    if not dataset.test_splits:
        return "prepare LIST --split test, or import-scores FILE --split test"
    return "submit --out submission.csv" + (" --split NAME" if len(dataset.test_splits) > 1 else "")
