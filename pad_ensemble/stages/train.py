"""`train-member`: from a recipe to a member with cached held-out scores."""

from pathlib import Path

from pad_ensemble.members.jobs import TrainOptions, plan_job
from pad_ensemble.members.making import make_members
from pad_ensemble.members.member import Member
from pad_ensemble.members.runs import as_begun_earlier
from pad_ensemble.recipes.files import is_recipe_file
from pad_ensemble.workspace import Workspace


def train_member(
    workspace: Workspace, recipe: str | Path, name: str | None = None, options: TrainOptions | None = None
) -> Member:
    """Train a built-in member, a TOML recipe, `timm:NAME` or `module:callable`. An interrupted run goes on."""
    job = plan_job(workspace, recipe, name, options or TrainOptions())
    return make_members(workspace, [job if is_recipe_file(recipe) else as_begun_earlier(workspace, job)])[0]
