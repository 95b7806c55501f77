"""A fusion of the workspace and its members, as an ensemble that can run on new images."""

from collections.abc import Sequence

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.wording import option
from pad_ensemble.data.manifest import attack_flags
from pad_ensemble.inference.ensemble import Ensemble
from pad_ensemble.inference.scoring import Scorer
from pad_ensemble.members.fused import fitted_on
from pad_ensemble.members.fusions import usable_fusion
from pad_ensemble.members.member import Member
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.scores import row_scores
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Fusion


def runnable_members(workspace: Workspace, fusion: Fusion) -> list[Member]:
    members = Roster(workspace).named(fusion.members)
    if blind := [member.name for member in members if member.facts() is None]:
        raise PadError(
            f"Fusion {fusion.name} uses {first_few(blind)}, imported as scores and so with no network to run. "
            f"Fuse trained members alone, with {option('members')}."
        )
    return members


def ensemble_of(workspace: Workspace, fusion: Fusion, copies: Sequence[Sequence[Scorer]]) -> Ensemble:
    """It judges single frames, so its thresholds come from the frames of clips, not from their pooled scores."""
    members, val = runnable_members(workspace, fusion), fitted_on(workspace, fusion)
    facts = [facts for member in members if (facts := member.facts())]
    scorers = [Scorer.mean_of(each) for each in copies]
    return Ensemble(
        fusion.fitted,
        facts,
        scorers,
        row_scores(workspace, members, val),
        attack_flags(val.rows),
        val.counted(fusion.settings.balance, frames=True),
    )


def torch_ensemble(workspace: Workspace, fusion_name: str | None = None, device: str | None = None) -> Ensemble:
    fusion = usable_fusion(workspace, fusion_name)
    members = runnable_members(workspace, fusion)

    from pad_ensemble.training.devices import resolve_device

    return ensemble_of(workspace, fusion, [member.scorers(workspace, resolve_device(device)) for member in members])
