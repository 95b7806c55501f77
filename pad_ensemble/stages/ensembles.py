"""A fusion of the workspace and its members, as an ensemble that can run on new images."""

from collections.abc import Sequence

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.inference.ensemble import Ensemble, MemberFacts
from pad_ensemble.inference.scoring import Scorer
from pad_ensemble.stages.fuse import fitted_of, val_scores
from pad_ensemble.stages.trained import load_member, quality_limits, training_of, views_of
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import FusionRecord, MemberRecord


def runnable_members(workspace: Workspace, fusion: FusionRecord) -> list[MemberRecord]:
    members = [workspace.members[name] for name in fitted_of(fusion).members]
    if imported := [member.name for member in members if not member.training]:
        raise PadError(
            f"Fusion {fusion.name} uses {first_few(imported)}, imported as scores and so with no network to run. "
            "Fuse trained members alone, with --members."
        )
    return members


def ensemble_of(workspace: Workspace, fusion: FusionRecord, scorers: Sequence[Scorer]) -> Ensemble:
    members = runnable_members(workspace, fusion)
    val = val_scores(workspace, members)
    facts = [
        MemberFacts(
            name=each.name,
            views=views_of(each),
            levels=training.levels,
            flops_per_view=training.flops_per_view,
            limits=quality_limits(each),
        )
        for each, training in zip(members, map(training_of, members), strict=True)
    ]
    return Ensemble(fitted_of(fusion), facts, scorers, val.scores, val.is_attack)


def torch_ensemble(workspace: Workspace, fusion_name: str | None = None, device: str | None = None) -> Ensemble:
    fusion = workspace.fusion(fusion_name)
    members = runnable_members(workspace, fusion)

    from pad_ensemble.training.classifiers import scorer_of
    from pad_ensemble.training.devices import resolve_device

    scorers = [scorer_of(load_member(workspace, each), views_of(each), resolve_device(device)) for each in members]
    return ensemble_of(workspace, fusion, scorers)
