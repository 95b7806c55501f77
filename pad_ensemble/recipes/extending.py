"""`extends = "NAME"`: a recipe that starts from another, and holds only what differs."""

import re
from pathlib import Path
from typing import Any

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.recipes.files import Folder, beside, find_recipe, flattened, merged, read_recipe

Values = dict[str, Any]


def load_recipe(folder: Folder, source: str | Path, extended_by: tuple[Path, ...] = ()) -> Values:
    """The recipe's keys, laid over those of the recipes that it extends."""
    file = find_recipe(folder, source)
    if file.resolve() in extended_by:
        raise PadError(f"{file} extends itself, by way of {first_few(each.name for each in extended_by)}.")
    own = read_recipe(file)
    if folder == "pipelines":
        own = _with_files_beside(file, own)
    if (parent := own.pop("extends", None)) is None:
        return own
    if not isinstance(parent, str):
        raise PadError(f'{file}: extends takes one name, as in extends = "light32".')
    return laid_over(load_recipe(folder, beside(file, parent), (*extended_by, file.resolve())), own)


def laid_over(inherited: Values, own: Values) -> Values:
    """What a recipe says itself holds on both schedules, whatever the `[short]` table that it inherits says."""
    theirs, ours = flattened(inherited), flattened(own)
    overruled = [f"short.{key}" for key in ours]
    if "schedule.epochs" in ours:
        overruled += ["schedule.steps", "short.schedule.steps"]
    if "short.schedule.epochs" in ours:
        overruled += ["short.schedule.steps"]
    changed = [key for key in ours if theirs.get(key, ours[key]) != ours[key]]
    if "strategy" in changed:
        return own
    # The keys of another network or loss are options of its own, which would mean nothing to this one.
    replaced = tuple(
        key.rpartition(".")[0] + "." for key in changed if re.fullmatch(r"network\.name|losses\..+\.kind", key)
    )
    kept = {key: value for key, value in theirs.items() if key not in overruled and not key.startswith(replaced)}
    return merged(merged({}, kept), own)


def _with_files_beside(file: Path, pipeline: Values) -> Values:
    """The recipe files that a pipeline names stay beside it, wherever one that extends it lies."""

    def found(named: Any) -> Any:
        if isinstance(named, list):
            return [found(each) for each in named]
        return beside(file, named) if isinstance(named, str) else named

    named = {key: found(pipeline[key]) for key in ("members", "fusions", "format") if key in pipeline}
    return pipeline | named
