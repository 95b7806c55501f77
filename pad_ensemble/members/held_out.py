"""The rows that fusions and thresholds are fitted on: those that every member at hand has held out."""

from collections.abc import Sequence

import numpy as np

from pad_ensemble.core.arrays import Flags
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.progress import log
from pad_ensemble.core.roles import FITTING_ROLES, HELD_OUT, VAL
from pad_ensemble.data.groups import named_groups
from pad_ensemble.data.manifest import attack_types
from pad_ensemble.fusion import ValScores
from pad_ensemble.members.member import Member
from pad_ensemble.members.needs import why_unscorable
from pad_ensemble.members.scores import member_scores
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Split
from pad_ensemble.workspace.selections import Selection


def held_out(workspace: Workspace, members: Sequence[Member], sources: Sequence[str] = ()) -> Selection:
    """By default in the sources that any of them trained on, so that one that none has seen stays unseen."""
    dataset = workspace.splits.dataset()
    sources = sources or [each for each in dataset.sources if any(each in member.sources for member in members)]
    candidates = dataset.playing(FITTING_ROLES, sources)
    offered = [each for each in candidates if all(each.name in member.held_out(dataset) for member in members)]
    if not offered:
        workspace.splits.select(VAL)  # Says what is missing, where there is no val at all.
        raise PadError(f"There is no val split in {first_few(sources)}, and so nothing that all members have held out.")
    reasons = {split.name: _why_not_for(workspace, members, split) for split in offered}
    if not (usable := [split for split in offered if not reasons[split.name]]):
        raise PadError(reasons[offered[0].name])
    for name, reason in reasons.items():
        if reason:
            log.warning(f"Nothing is fitted on {name}. {reason}")
    return named_held_out(workspace, usable)


def named_held_out(workspace: Workspace, splits: Sequence[Split]) -> Selection:
    return workspace.splits.joined(VAL if all(split.role == VAL for split in splits) else HELD_OUT, splits).labelled()


def trained_on(workspace: Workspace, member: Member, split: Split) -> Flags:
    """The rows whose score would come from weights that have learnt from that very image."""
    seen = member.seen(workspace.member_folders[member.name]) if split.modalities else np.empty(0, dtype=np.int64)
    if not len(seen) or member.copy_of_rows(workspace, split) is not None:
        return np.zeros(split.rows, dtype=bool)
    return workspace.splits.store(split).among(seen)


def val_scores(
    workspace: Workspace, members: Sequence[Member], selection: Selection, device: str | None = None
) -> ValScores:
    samples = selection.samples
    return ValScores(
        tuple(member.name for member in members),
        tuple(member.scale for member in members),
        member_scores(workspace, members, selection, device),
        selection.is_attack,
        named_groups(samples),
        attack_types(samples),
    )


def _why_not_for(workspace: Workspace, members: Sequence[Member], split: Split) -> str | None:
    for member in members:
        if reason := why_unscorable(workspace, member, [split]):
            return reason
        # What a member's own val shares with its train is named as a leak, and kept.
        if split.name not in member.data and (count := trained_on(workspace, member, split).sum()):
            return f"{member.name} has trained on {count:,} of the images of {split.name}."
    return None
