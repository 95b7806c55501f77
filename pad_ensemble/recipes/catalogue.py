"""The built-in recipes, and the published weights that a recipe starts from."""

from pathlib import Path

from pad_ensemble.core.errors import unknown
from pad_ensemble.core.weights import PUBLISHED, UNLISTED
from pad_ensemble.recipes.extending import load_recipe
from pad_ensemble.recipes.files import KINDS, Folder, built_in, is_recipe_file, read_recipe
from pad_ensemble.recipes.member import TIMM_PREFIX
from pad_ensemble.recipes.pipeline import load_pipeline_recipe
from pad_ensemble.recipes.ready_made import load_member_settings, needs_no_training

# The keys with which networks name their backbone.
BACKBONE_KEYS = ("model", "backbone")


def catalogue() -> dict[str, dict[str, dict[str, str]]]:
    """For each kind of recipe, each one's description and file, and the licences of any weights that it starts from."""

    def entry(folder: Folder, name: str, file: Path) -> dict[str, str]:
        owners = weights_of(name) if folder in ("models", "pretrained", "pipelines") else []
        licences = dict.fromkeys(PUBLISHED[each].licence if each in PUBLISHED else UNLISTED for each in owners)
        return {"description": read_recipe(file)["description"], "file": str(file), "licence": "; ".join(licences)}

    return {
        kind: {name: entry(folder, name, file) for name, file in built_in(folder).items()}
        for folder, kind in KINDS.items()
    }


def weights_of(source: str) -> list[str]:
    """Their names, for a pipeline, a member, `timm:NAME`, or the weights themselves."""
    if source in PUBLISHED or source.startswith(TIMM_PREFIX):
        return [source.removeprefix(TIMM_PREFIX)]
    if not is_recipe_file(source) and source not in (
        known := [*PUBLISHED, *built_in("models"), *built_in("pretrained"), *built_in("pipelines")]
    ):
        raise unknown("pipeline, member or model", source, dict.fromkeys(known))
    if _is_pipeline(source):
        pipeline = load_pipeline_recipe(source)
        return [
            *(each for member in pipeline.members for each in weights_of(member)),
            *(["yunet"] if pipeline.detect else []),
        ]
    if needs_no_training(source):
        return [model] if (model := load_member_settings(source).get("model")) in PUBLISHED else []
    network = load_recipe("models", source).get("network", {})
    if not network.get("pretrained") or network.get("weights"):
        return []
    name = str(network.get("name"))
    return [
        name.removeprefix(TIMM_PREFIX)
        if name.startswith(TIMM_PREFIX)
        else next((network[key] for key in BACKBONE_KEYS if key in network), name)
    ]


def _is_pipeline(source: str) -> bool:
    if not is_recipe_file(source):
        return source in built_in("pipelines")
    recipe = read_recipe(Path(source))
    return "members" in recipe or recipe.get("extends") in built_in("pipelines")
