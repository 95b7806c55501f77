"""`add-member`: a member that needs no training."""

from pathlib import Path

from pad_ensemble.members.adding import add, member_to_add
from pad_ensemble.members.member import Member
from pad_ensemble.workspace import Workspace


def add_member(
    workspace: Workspace, recipe: str | Path, name: str | None = None, force: bool = False, device: str | None = None
) -> Member:
    """`recipe` is a built-in ready-made member, a TOML file or the name of a kind. It is scored on val."""
    member = member_to_add(workspace, recipe, name)
    add(workspace, member, force, device)
    return member
