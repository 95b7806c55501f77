"""The rows that a stored fusion was fitted on, and its scores on any."""

from collections.abc import Iterable, Sequence

import numpy as np

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.core.errors import first_few
from pad_ensemble.core.progress import log
from pad_ensemble.core.roles import FITTING_ROLES, HELD_OUT
from pad_ensemble.data.groups import video_codes
from pad_ensemble.members.fusions import why_stale
from pad_ensemble.members.held_out import held_out, named_held_out
from pad_ensemble.members.member import Member
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.scores import member_scores
from pad_ensemble.metrics import eer_threshold, pool_by_video
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Fusion
from pad_ensemble.workspace.selections import Selection


def fitted_on(workspace: Workspace, fusion: Fusion) -> Selection:
    return named_held_out(workspace, [workspace.splits[name] for name in fusion.fitted_on])


def fused_scores(workspace: Workspace, fusion: Fusion, selection: Selection, device: str | None = None) -> Floats:
    """The fusion's p_attack for each sample. An unreadable one has NaN."""
    return judged_by(workspace, fusion, selection, device)[0]


def judged_by(workspace: Workspace, fusion: Fusion, selection: Selection, device: str | None) -> tuple[Floats, Flags]:
    """`fused_scores`, and which samples are hard cases."""
    scores = member_scores(workspace, Roster(workspace).named(fusion.members), selection, device)
    readable, fused = ~np.isnan(scores).any(axis=1), np.full(len(scores), np.nan)
    fused[readable] = fusion.fitted.apply(scores[readable])
    if branches := fusion.fitted.branch_counts(scores[readable]):
        counts = ", ".join(f"{count:,} {name}" for name, count in branches.items())
        log.info(f"{fusion.name} on {selection.name}: {counts}")
    return fused, fusion.fitted.hard_cases(scores)


def video_threshold(workspace: Workspace, fusion: Fusion, device: str | None) -> float:
    """For the mean of a video's frames: that of the held-out videos, where there are any."""
    rows = fitted_on(workspace, fusion)
    if (videos := video_codes(rows.samples)) is None:
        return fusion.threshold
    scores = pool_by_video(fused_scores(workspace, fusion, rows, device), videos)
    return eer_threshold(scores, pool_by_video(rows.is_attack, videos) > 0)


def select(
    workspace: Workspace, name: str | None, members: Sequence[str] = (), fusion: Fusion | None = None
) -> Selection:
    """What a command's split means. `held-out` goes by `fusion`, else `members`, the current fusion or everyone."""
    if name != HELD_OUT or HELD_OUT in workspace.splits.dataset().splits:
        return workspace.splits.select_test(name)
    roster, dataset = Roster(workspace), workspace.splits.dataset()
    current = workspace.find_fusion(workspace.current_fusion) if workspace.current_fusion and not members else None
    if fusion := fusion or (current if current and not why_stale(current, roster.all(), dataset) else None):
        return fitted_on(workspace, fusion)
    return held_out(
        workspace, roster.named(members) or [each for each in roster.all().values() if not each.is_stale(dataset)]
    )


def holding_out(
    workspace: Workspace, members: Iterable[Member], selection: Selection, notes: list[str]
) -> list[Member]:
    """For the held-out rows, the members that have held them all out. The others are named in `notes`."""
    members, dataset = list(members), workspace.splits.dataset()
    wanted = {split.name for split in selection.splits if selection.name == HELD_OUT and split.role in FITTING_ROLES}
    if others := [member.name for member in members if not wanted <= set(member.held_out(dataset))]:
        notes.append(f"Left out, having no folds and so no held-out scores of train: {first_few(others)}.")
    return [member for member in members if member.name not in others]
