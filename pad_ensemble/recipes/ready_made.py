"""The recipe of a classifier that someone else has trained: how it is fed, and how its output is read."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from pad_ensemble.core.settings import Settings
from pad_ensemble.core.weights import PUBLISHED
from pad_ensemble.recipes.extending import load_recipe
from pad_ensemble.recipes.files import built_in, find_recipe, is_recipe_file, read_recipe


class ModelInput(Settings):
    """Each value becomes (value / divide_by - mean) / std, with the channels in the model's order."""

    channels: Literal["rgb", "bgr"]
    divide_by: PositiveFloat
    mean: tuple[float, float, float] = (0, 0, 0)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1, 1, 1)
    layout: Literal["nchw", "nhwc"] = "nchw"


class ModelOutput(Settings):
    # Needed where the model has several outputs.
    name: str | None = None
    values: Literal["logits", "probabilities"]
    # The column that means live, or else the one that means attack. All others mean the opposite.
    live: int | None = Field(default=None, ge=0)
    attack: int | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _names_one_column(self) -> Self:
        if (self.live is None) == (self.attack is None):
            raise ValueError("say which column means what, with either live or attack, as in live = 0")
        return self


def needs_no_training(source: str | Path) -> bool:
    """Whether this is a member for `add-member`. A recipe to train has a network."""
    if not is_recipe_file(source):
        return str(source) in built_in("pretrained")
    recipe = read_recipe(Path(source))
    if "kind" not in recipe and isinstance(parent := recipe.get("extends"), str):
        return not is_recipe_file(parent) and needs_no_training(parent)
    return recipe.get("kind", "trained") not in ("trained", "probe")


def load_member_settings(source: str | Path) -> dict[str, Any]:
    """Those of a built-in member or a TOML file, or else the bare name of a kind."""
    if not (is_recipe_file(source) or str(source) in built_in("pretrained")):
        return {"kind": str(source)}
    settings = load_recipe("pretrained", source)
    if isinstance(model := settings.get("model"), str) and model not in PUBLISHED:
        settings["model"] = str(find_recipe("pretrained", source).parent / model)
    return settings
