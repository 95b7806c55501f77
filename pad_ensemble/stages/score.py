"""The scoring stage: members' scores on a split, computed where they are not cached."""

from collections.abc import Sequence

import numpy as np

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.progress import log
from pad_ensemble.metrics import probability
from pad_ensemble.stages.splits import chosen_test_split
from pad_ensemble.stages.trained import load_member, require_scorable, training_of, views_of
from pad_ensemble.workspace import Workspace, is_stale
from pad_ensemble.workspace.records import MemberRecord, Split


def score(
    workspace: Workspace, members: Sequence[str] = (), split: str | None = None, device: str | None = None
) -> dict[str, Floats]:
    """Each member's p_attack, in the split's order; NaN for an unreadable image. By default, every trained member."""
    chosen = chosen_test_split(workspace, split)
    records = [workspace.members[name] for name in members] or [
        member for member in workspace.members.all().values() if member.training
    ]
    if not records:
        raise PadError("There is no trained member to score with. Run train-member first.")
    table = member_scores(workspace, records, chosen, device)
    return {member.name: column for member, column in zip(records, table.T, strict=True)}


def member_scores(
    workspace: Workspace, members: Sequence[MemberRecord], split: Split, device: str | None = None
) -> Floats:
    """samples x members. torch is imported only if something has to be computed."""
    dataset, ids = workspace.splits.dataset(), workspace.splits.samples(split)["id"].tolist()
    if stale := [member.name for member in members if is_stale(member, dataset)]:
        raise PadError(
            f"Out of date, since train or val has changed: {first_few(stale)}. Train again, or name the other members."
        )
    missing = [member for member in members if not workspace.members.has_scores(member, split)]
    if absent := [member.name for member in missing if not member.training]:
        raise PadError(
            f"There are no scores for today's {split.name} split from {first_few(absent)}. Add them with "
            f"import-scores --split {split.name}, or fuse the other members."
        )
    computed = _compute(workspace, missing, split, ids, device) if missing else {}
    return np.column_stack(
        [
            computed[member.name] if member.name in computed else workspace.members.scores(member, split, ids)
            for member in members
        ]
    )


def _compute(
    workspace: Workspace, members: Sequence[MemberRecord], split: Split, ids: list[str], device: str | None
) -> dict[str, Floats]:
    from pad_ensemble.inference.scoring import score_rows
    from pad_ensemble.training.classifiers import scorer_of
    from pad_ensemble.training.ranks import Ranks

    for member in members:
        require_scorable(workspace, member.name, views_of(member), training_of(member).levels, split)
    ranks, store = Ranks.join(device), workspace.splits.store(split)
    scorers = [scorer_of(load_member(workspace, member), views_of(member), ranks.device) for member in members]
    log.info(
        f"Scoring the {split.samples:,} samples of {split.name} with {first_few(member.name for member in members)}"
    )
    readable = np.flatnonzero(store.holds("rgb"))
    logits = ranks.shared_out(lambda rows: score_rows(scorers, store, rows, split.name), readable)
    if broken := [
        member.name for member, column in zip(members, logits.T, strict=True) if not np.isfinite(column).all()
    ]:
        raise PadError(f"The scores of {first_few(broken)} on {split.name} are not all finite. Train again.")
    scores = np.full((len(members), split.samples), np.nan)
    scores[:, readable] = probability(logits.T)

    def save() -> None:
        for member, column in zip(members, scores, strict=True):
            workspace.members.save_scores(member, split, ids, column)

    ranks.on_first(save)
    return {member.name: column for member, column in zip(members, scores, strict=True)}
