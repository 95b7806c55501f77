"""Finding, reading and overriding recipe files."""

import tomllib
from collections.abc import Iterable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any, Literal

from pad_ensemble.core.errors import PadError, unknown
from pad_ensemble.core.wording import command, option, worded

Folder = Literal["models", "pretrained", "fusion", "pipelines", "submissions"]
KINDS: dict[Folder, str] = {
    "models": "member",
    "pretrained": "ready-made",
    "fusion": "strategy",
    "pipelines": "pipeline",
    "submissions": "format",
}
MAX_RECIPE_BYTES = 1 << 20


def built_in(folder: Folder, with_bases: bool = False) -> dict[str, Path]:
    """A name that starts with an underscore is a base: a part of a recipe, for others to extend."""
    files = Path(str(resources.files(f"pad_ensemble.recipes.{folder}"))).glob("*.toml")
    return {file.stem: file for file in sorted(files) if with_bases or not file.stem.startswith("_")}


def is_recipe_file(source: str | Path) -> bool:
    """A name that ends in .toml is the user's own file; any other is a built-in recipe."""
    return str(source).lower().endswith(".toml")


def recipe_name(source: str | Path) -> str:
    return Path(source).stem if is_recipe_file(source) else str(source)


def find_recipe(folder: Folder, name_or_file: str | Path) -> Path:
    if not isinstance(name_or_file, str | Path):
        raise PadError(
            f"A {KINDS[folder]} is a name or a file, not {type(name_or_file).__name__}. "
            "Give options by the keyword `options`."
        )
    name = str(name_or_file)
    if is_recipe_file(name):
        return Path(name)
    recipes = built_in(folder, with_bases=True)
    if name not in recipes:
        if other := next((each for each in KINDS if each != folder and name in built_in(each)), None):
            raise PadError(f"{name} is no {KINDS[folder]}. It goes with {_how_to_use(other, name)}.")
        raise unknown(KINDS[folder], name, built_in(folder))
    return recipes[name]


def _how_to_use(folder: Folder, name: str) -> str:
    named = worded(name, f"workspace, {name!r}")
    return {
        "models": command("train-member", named),
        "pretrained": command("add-member", named),
        "pipelines": command("run", named),
        "fusion": command("fuse", option("strategy", name)),
        "submissions": command("submit", option("format", name)),
    }[folder]


def read_recipe(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise PadError(f"There is no recipe file at {file}.")
    if file.stat().st_size > MAX_RECIPE_BYTES:
        raise PadError(f"{file} is larger than 1 MiB, the limit for a recipe.")
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise PadError(f"{file} is not valid UTF-8 TOML: {error}") from None


def beside(file: Path, name: str) -> str:
    """A recipe file that another names is found beside it."""
    return str(file.parent / name) if is_recipe_file(name) else name


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, table by table. A key may be dotted, as in `views.size`."""
    result = dict(base)
    for dotted, value in changes.items():
        key, _, rest = dotted.partition(".")
        change = {rest: value} if rest else value
        if isinstance(change, Mapping):
            current = result.get(key)
            change = merged(current if isinstance(current, Mapping) else {}, change)
        result[key] = change
    return result


def flattened(values: Mapping[str, Any]) -> dict[str, Any]:
    """Nested tables as one, with dotted keys."""
    result: dict[str, Any] = {}
    for key, value in values.items():
        inner = flattened(value) if isinstance(value, Mapping) else {"": value}
        result |= {f"{key}.{rest}" if rest else key: leaf for rest, leaf in inner.items()}
    return result


def parse_changes(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` strings. A value is read as TOML, and a bare word is text."""
    changes = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise PadError(f"{option('set')} takes KEY=VALUE, as in schedule.batch_size=32, not '{assignment}'.")
        try:
            changes[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            is_list = text.startswith("[") and text.endswith("]")  # The shell has eaten the quotes of its words.
            changes[key.strip()] = [word.strip() for word in text[1:-1].split(",")] if is_list else text
    return changes
