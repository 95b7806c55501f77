"""A pipeline as the user has changed it: its members, their settings, and its steps in words."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pad_ensemble.core.errors import PadError, unknown
from pad_ensemble.core.wording import option
from pad_ensemble.recipes.files import flattened, recipe_name
from pad_ensemble.recipes.pipeline import PipelineRecipe
from pad_ensemble.recipes.ready_made import needs_no_training

EVERY_MEMBER = "*"


def plan_in_words(source: object, members: Sequence[str], folds: int | None, fusions: Sequence[str], out: Path) -> str:
    ready_made = [recipe_name(each) for each in members if needs_no_training(each)]
    to_train = [recipe_name(each) for each in members if not needs_no_training(each)]
    in_folds = f", in up to {folds} folds" if folds else ""
    steps = [
        source and f"prepare {source}",
        ready_made and f"add {', '.join(ready_made)}",
        to_train and f"train {', '.join(to_train)}{in_folds}, unless that is done already",
        f"fuse by {', '.join(map(recipe_name, fusions))}" + (", and keep the best" if len(fusions) > 1 else ""),
        f"score the test split, if there is one, into {out}",
    ]
    return "\n".join(["This will:", *(f"  {number}. {step}" for number, step in enumerate(filter(None, steps), 1))])


def members_without(recipe: PipelineRecipe, left_out: Sequence[str]) -> list[str]:
    names = [recipe_name(member) for member in recipe.members]
    for name in left_out:
        if name not in names:
            raise unknown("member of this pipeline", name, names)
    return [member for member in recipe.members if recipe_name(member) not in left_out]


def changes_by_name(recipe: PipelineRecipe, changes: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    members = [recipe_name(member) for member in recipe.members if not needs_no_training(member)]
    by_name: dict[str, dict[str, Any]] = {recipe_name(each): {} for each in (*recipe.members, *recipe.fusions)}
    # The user's come last, so that one for every member also overrules the pipeline's for a single one.
    for key, value in [*flattened(recipe.set).items(), *flattened(changes).items()]:
        # A name may itself hold dots, as timm's do.
        owner = max((name for name in [EVERY_MEMBER, *by_name] if key.startswith(f"{name}.")), key=len, default=None)
        if owner is None:
            raise PadError(
                f"{option('set')} takes MEMBER.KEY=VALUE here. {unknown('member', key.partition('.')[0], by_name)}"
            )
        for name in members if owner == EVERY_MEMBER else [owner]:
            by_name[name][key.removeprefix(f"{owner}.")] = value
    return by_name
