"""What a workspace holds and what comes next. It reads only small JSON files."""

from dataclasses import dataclass

from pad_ensemble.core.roles import VAL
from pad_ensemble.core.wording import command, option, switch
from pad_ensemble.members.fusions import why_stale
from pad_ensemble.members.roster import Roster
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Dataset, Fusion


@dataclass(frozen=True)
class MemberStatus:
    name: str
    # Such as "trained", "distilled", "imported" or "5 folds by subject".
    origin: str
    out_of_date: bool
    # On the rows that it has held out, and the sources that it has trained on.
    val_auc: float | None
    sources: list[str]
    scored: list[str]


@dataclass(frozen=True)
class Status:
    workspace: str
    dataset: Dataset
    members: list[MemberStatus]
    # Members with a checkpoint: in training now, or interrupted.
    unfinished: list[str]
    fusions: list[Fusion]
    next: str


def status(workspace: Workspace) -> Status:
    dataset, roster, unfinished = workspace.splits.dataset(), Roster(workspace), workspace.member_folders.unfinished()
    stored = roster.all()
    members = [
        MemberStatus(
            name=name,
            origin=member.origin,
            out_of_date=member.is_stale(dataset),
            val_auc=member.held_out_auc,
            sources=sorted(member.sources),
            scored=[split.name for split in dataset.splits.values() if roster.has_scores(member, split)],
        )
        for name, member in stored.items()
    ]
    fusions = [
        fusion.model_copy(
            update={"current": name == workspace.current_fusion, "out_of_date": why_stale(fusion, stored, dataset)}
        )
        for name, fusion in workspace.fusions().items()
    ]
    return Status(
        str(workspace.root), dataset, members, unfinished, fusions, _next_step(dataset, members, unfinished, fusions)
    )


def _next_step(dataset: Dataset, members: list[MemberStatus], unfinished: list[str], fusions: list[Fusion]) -> str:
    if not dataset.playing([VAL]):
        return f"{command('prepare', 'SOURCE')}, or {command('import-scores', 'FILE', option('split', VAL))}"
    current = {member.name for member in members if not member.out_of_date}
    if to_train := sorted({*unfinished, *(member.name for member in members)} - current):
        return f"train-member, as when {to_train[0]} was started" + (
            "" if to_train[0] in unfinished else f", with {switch('force')}"
        )
    if not members:
        return "train-member light32, or run quick"
    if not any(fusion.current and not fusion.out_of_date for fusion in fusions):
        return "fuse"
    if not dataset.test_splits:
        as_test = option("split", "test")
        return f"{command('prepare', 'LIST', as_test)}, or {command('import-scores', 'FILE', as_test)}"
    return command(
        "submit", option("out", "submission.csv"), *([option("split", "NAME")] if len(dataset.test_splits) > 1 else [])
    )
