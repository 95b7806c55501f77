"""Whether a stored fusion still holds."""

from collections.abc import Iterable, Mapping, Sequence

from pad_ensemble.core.errors import PadError, first_few, unknown
from pad_ensemble.core.fingerprints import Digest, fingerprint
from pad_ensemble.core.wording import command, worded
from pad_ensemble.members.member import Member
from pad_ensemble.members.roster import Roster
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Dataset, Fusion, Split


def usable_fusion(workspace: Workspace, name: str | None = None) -> Fusion:
    """The fusion named, or the current one. One that is out of date is refused."""
    name = name or workspace.current_fusion
    if name is None:
        if not Roster(workspace).all():
            raise PadError(
                f"The workspace {workspace.root} has no members yet. {command('status')} says what comes next."
            )
        raise PadError(
            f"The workspace {workspace.root} has no fusion yet. Run: "
            f"{worded('pad-ensemble fuse', 'pad_ensemble.fuse(workspace)')}"
        )
    if not (fusion := workspace.find_fusion(name) or workspace.submissions.find_fusion(name)):
        raise unknown("fusion", name, workspace.fusions())
    if reason := why_stale(fusion, Roster(workspace).all(), workspace.splits.dataset()):
        raise PadError(f"Fusion {name} is out of date: {reason}. Run fuse again.")
    return fusion


def score_versions(members: Sequence[Member], splits: Iterable[Split]) -> dict[str, Digest]:
    """For each split, what changes when its samples do, or a member's scores of them."""
    return {split.name: fingerprint(split.pixels, [each.scores_made_by(split) for each in members]) for split in splits}


def why_stale(fusion: Fusion, members: Mapping[str, Member], dataset: Dataset) -> str | None:
    labels = {name: split.labels for name, split in dataset.in_use.items()}
    if changed := [name for name, then in fusion.fitted_on.items() if labels.get(name) != then]:
        return f"{first_few(changed)} has changed since it was fitted"
    versions = {name: member.version(fusion.fitted_on) for name, member in members.items()}
    if removed := [name for name in fusion.versions if name not in members]:
        return f"{first_few(removed)} was removed"
    if changed := [name for name, then in fusion.versions.items() if versions.get(name) != then]:
        return f"{first_few(changed)} changed since it was fitted"
    if stale := [name for name in fusion.members if members[name].is_stale(dataset)]:
        return f"{first_few(stale)} must be trained again on the new train and val"
    return None
