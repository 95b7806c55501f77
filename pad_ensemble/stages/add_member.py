"""`add-member`: a member of a kind that needs no training."""

from pathlib import Path

from pad_ensemble.core.errors import PadError
from pad_ensemble.core.wording import option, switch
from pad_ensemble.members.held_out import held_out
from pad_ensemble.members.member import Member, find_kind
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.scores import row_scores
from pad_ensemble.recipes.files import is_recipe_file, read_recipe, recipe_name
from pad_ensemble.workspace import Workspace


def add_member(
    workspace: Workspace, recipe: str | Path, name: str | None = None, force: bool = False, device: str | None = None
) -> Member:
    """`recipe` is the name of a kind, or a TOML file with `kind` and that kind's own keys. It is scored on val."""
    settings = read_recipe(Path(recipe)) if is_recipe_file(recipe) else {"kind": recipe}
    name, roster = name or recipe_name(recipe), Roster(workspace)
    member = find_kind(str(settings.get("kind", ""))).create(workspace, settings | {"name": name})
    val = held_out(workspace, [member])
    with workspace.member_folders.lock(name):
        is_taken = roster.find(name) not in (None, member) or name in workspace.member_folders.unfinished()
        if is_taken and not force:
            raise PadError(
                f"There is already another member {name}. Replace it with {switch('force')}, or keep both with "
                f"{option('as', 'NAME')}."
            )
        row_scores(workspace, [member], val, device)
        roster.save(member)
    return member
