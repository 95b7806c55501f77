"""Members that need no training: from a recipe to the workspace."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pad_ensemble.core.errors import PadError, refuse_for, unknown
from pad_ensemble.core.plugins import plugin_names
from pad_ensemble.core.progress import log
from pad_ensemble.core.roles import VAL
from pad_ensemble.core.wording import command, option, switch
from pad_ensemble.fusion.scores import INVERTED_BELOW_AUC
from pad_ensemble.members.member import KINDS_PACKAGE, Member, find_kind
from pad_ensemble.members.needs import why_unscorable
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.scores import member_scores
from pad_ensemble.metrics import auc
from pad_ensemble.recipes.files import built_in, is_recipe_file, merged, recipe_name
from pad_ensemble.recipes.ready_made import load_member_settings
from pad_ensemble.workspace import Workspace


def member_to_add(
    workspace: Workspace, recipe: str | Path, name: str | None = None, changes: Mapping[str, Any] | None = None
) -> Member:
    """Nothing is written or downloaded yet."""
    settings, kinds = merged(load_member_settings(recipe), changes or {}), plugin_names(KINDS_PACKAGE)
    if str(recipe) in built_in("models") or "network" in settings:
        raise PadError(f"{recipe} is a member to train, with {command('train-member')}.")
    if "kind" not in settings:
        raise PadError(f'{recipe} does not say its kind. For an ONNX classifier, add kind = "ready-made".')
    if not is_recipe_file(recipe) and settings["kind"] not in kinds:
        raise unknown("ready-made member", str(recipe), [*built_in("pretrained"), *_without_settings(kinds)])
    return find_kind(str(settings["kind"])).create(workspace, settings | {"name": name or recipe_name(recipe)})


def add(workspace: Workspace, member: Member, force: bool, device: str | None) -> None:
    roster, folders, val = Roster(workspace), workspace.member_folders, workspace.splits.select(VAL).labelled()
    # A source that it cannot score, such as one of tight crops, does not keep it from the others.
    reasons = [why_unscorable(workspace, member, [split]) for split in val.splits]
    refuse_for(reasons[0] if all(reasons) else None)
    val = workspace.splits.joined(VAL, [split for split, reason in zip(val.splits, reasons, strict=True) if not reason])
    with folders.lock(member.name):
        old = roster.find(member.name)
        is_taken = (old and old.fingerprint != member.fingerprint) or member.name in folders.unfinished()
        if is_taken and not force:
            raise PadError(
                f"There is already another member {member.name}. Replace it with {switch('force')}, or keep both with "
                f"{command('add-member', option('as', 'NAME'))}."
            )
        member.install(workspace)
        scores = member_scores(workspace, [member], val, device)[:, 0]
        roster.save(member)
    if val.is_measurable:
        area = auc(scores, val.is_attack)
        log.info(f"{member.name}: val AUC {area:.4f}")
        if area < INVERTED_BELOW_AUC:
            log.warning(f"{member.name} scores live faces above attacks. Check which output its recipe says is live.")


def _without_settings(kinds: Sequence[str]) -> list[str]:
    return [kind for kind in kinds if kind != "ready-made" and not find_kind(kind).made_by]
