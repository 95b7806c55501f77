"""What a submission is asked to be, and which of those wishes go together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from pad_ensemble.core.errors import PadError, unknown
from pad_ensemble.core.settings import Options
from pad_ensemble.core.wording import option
from pad_ensemble.recipes.files import is_recipe_file
from pad_ensemble.submissions.values import Values


@dataclass(frozen=True)
class SubmitOptions(Options):
    # A built-in format or a TOML description.
    format: str | Path = "csv"
    # Joined in this order. By default, the only test split, after val where the format has that too.
    splits: Sequence[str] = ()
    # The organisers' list, which then sets the rows, their order and the columns echoed.
    list_file: str | Path | None = None
    # By default, the current one.
    fusion: str | None = None
    # The probability of attack for an image that cannot be read. Without it, such an image is refused.
    unreadable_score: float | None = None
    device: str | None = None
    # The organisers' sample submission, in place of a format and a list.
    like: str | Path | None = None
    # What a high score means to the leaderboard, where no format says.
    higher: Literal["attack", "live"] | None = None
    # The sample's columns `id` and `score`, where they cannot be told, as in {"score": "target"}.
    columns: Mapping[str, str] = field(default_factory=dict)
    values: Values = "score"
    # Workspaces of further protocols. Their rows follow, each scored by its own current fusion.
    join: Sequence[str | Path] = ()


def check_options(options: SubmitOptions) -> None:
    if options.values not in get_args(Values):
        raise unknown("kind of values", options.values, get_args(Values))
    if options.higher not in (None, "attack", "live"):
        raise unknown("direction", str(options.higher), ["attack", "live"])
    if options.like and (options.list_file or options.format != SubmitOptions.format):
        raise PadError(
            f"{option('like')} sets the format and the rows. Leave out {option('format')} and {option('list')}."
        )
    if options.like and not options.higher:
        raise PadError(
            f"A sample does not say what a high score means. Look that up in the rules, and give "
            f"{option('higher', 'live')} or {option('higher', 'attack')}."
        )
    if options.columns and not options.like:
        raise PadError(f"{option('column')} names the columns of a sample. Give one with {option('like')}.")
    if options.join and (options.like or options.list_file):
        raise PadError(f"With {option('join')}, each workspace's rows keep their order. Give no sample and no list.")
    for folder in options.join:
        if not Path(folder).is_dir():
            raise PadError(f"There is no workspace {folder} to join.")


def to_make_again(options: SubmitOptions) -> dict[str, Any]:
    """Those that are not at their defaults, with paths that hold from any folder."""

    def absolute(file: str | Path | None) -> str | None:
        return None if file is None else str(Path(file).absolute())

    told = vars(options) | {
        "format": absolute(options.format) if is_recipe_file(options.format) else options.format,
        "like": absolute(options.like),
        "list_file": absolute(options.list_file),
        "join": tuple(map(absolute, options.join)),
        "columns": dict(options.columns),
        "splits": tuple(options.splits),
        "device": None,
    }
    return {name: value for name, value in told.items() if value != getattr(SubmitOptions(), name)}
