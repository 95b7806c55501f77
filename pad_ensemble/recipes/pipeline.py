"""A pipeline's recipe: members, then fusions, then a submission."""

from pathlib import Path
from typing import Any

from pydantic import Field

from pad_ensemble.core.settings import Settings
from pad_ensemble.recipes.extending import load_recipe
from pad_ensemble.recipes.files import find_recipe, flattened


class PipelineRecipe(Settings):
    description: str = ""
    members: tuple[str, ...] = Field(min_length=1)
    # With several, the best on held-out val is left current.
    fusions: tuple[str, ...] = Field(min_length=1)
    format: str = "csv"
    # Unless a run says otherwise, members train in this many folds at most: by domain, or where that fails by subject.
    folds: int | None = Field(default=None, ge=2)
    # Whether images without boxes are searched for faces, if they look like whole frames.
    detect: bool = False
    # Keys of the members' and fusions' recipes to override, as with `run --set`.
    set: dict[str, Any] = Field(default_factory=dict)


def load_pipeline_recipe(source: str | Path) -> PipelineRecipe:
    recipe = PipelineRecipe.checked(load_recipe("pipelines", source), find_recipe("pipelines", source))
    return recipe.model_copy(update={"set": flattened(recipe.set)})
