"""Names that may be a member's or a fusion's. Where both have one, `member:` or `fusion:` in front says which."""

from typing import Literal

from pad_ensemble.core.errors import PadError, unknown
from pad_ensemble.members.fusions import usable_fusion
from pad_ensemble.members.member import Member
from pad_ensemble.members.roster import Roster
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Fusion

Kind = Literal["member", "fusion"]


def kind_and_name(workspace: Workspace, text: str) -> tuple[Kind, str]:
    """Goes by the files alone, so it also finds what is damaged or unfinished."""
    names: dict[Kind, list[str]] = {"member": workspace.member_folders.names(), "fusion": workspace.fusion_names()}
    found = [(kind, text) for kind in names if text in names[kind]]
    found = found or [(kind, name) for kind in names for name in names[kind] if text == f"{kind}:{name}"]
    if len(found) > 1:
        raise PadError(f"Both a member and a fusion are named {text}. Say member:{text} or fusion:{text}.")
    if not found:
        raise unknown("member or fusion", text, {*names["member"], *names["fusion"]})
    return found[0]


def member_or_fusion(workspace: Workspace, text: str) -> Member | Fusion:
    kind, name = ("fusion", text) if workspace.submissions.find_fusion(text) else kind_and_name(workspace, text)
    return Roster(workspace)[name] if kind == "member" else usable_fusion(workspace, name)
