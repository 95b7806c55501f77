"""Reading a fusion's recipe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pad_ensemble.fusion import FusionRecipe
from pad_ensemble.recipes.extending import load_recipe
from pad_ensemble.recipes.files import merged


def load_fusion_recipe(strategy: str | Path, changes: Mapping[str, Any]) -> FusionRecipe:
    return FusionRecipe.checked(merged(load_recipe("fusion", strategy), changes), f"Strategy {strategy}")
