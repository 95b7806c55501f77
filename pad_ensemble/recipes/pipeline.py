"""A pipeline's recipe: members, then fusions, then a submission."""

from pathlib import Path
from typing import Any

from pydantic import Field

from pad_ensemble.recipes.files import find_recipe, flattened, is_recipe_file, read_recipe
from pad_ensemble.settings import Settings


class PipelineRecipe(Settings):
    description: str = ""
    members: tuple[str, ...] = Field(min_length=1)
    # With several, the best on held-out val is left current.
    fusions: tuple[str, ...] = Field(min_length=1)
    format: str = "csv"
    # Keys of the members' and fusions' recipes to override, as with `run --set`.
    set: dict[str, Any] = Field(default_factory=dict)


def load_pipeline_recipe(source: str | Path) -> PipelineRecipe:
    """The recipe files that a pipeline names are found beside it."""
    file = find_recipe("pipelines", source)
    recipe = PipelineRecipe.checked(read_recipe(file), file)

    def beside(name: str) -> str:
        return str(file.parent / name) if is_recipe_file(name) else name

    named = {"members": tuple(map(beside, recipe.members)), "fusions": tuple(map(beside, recipe.fusions))}
    return recipe.model_copy(update=named | {"format": beside(recipe.format), "set": flattened(recipe.set)})
