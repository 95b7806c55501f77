"""Writes docs/reference.md from the code: the commands, the keys of recipes and the Python API.

python scripts/reference.py
"""

import ast
import inspect
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import typer

import pad_ensemble as pad
from pad_ensemble.cli import app
from pad_ensemble.cli.help import JOBS, examples_of, meaning_of, name_of, typed_as
from pad_ensemble.fusion import FusionRecipe
from pad_ensemble.fusion.strategy import find_strategy
from pad_ensemble.imaging.views import Views
from pad_ensemble.recipes import member
from pad_ensemble.recipes.files import built_in
from pad_ensemble.recipes.pipeline import PipelineRecipe
from pad_ensemble.submissions import Format

PAGE = Path(__file__).parents[1] / "docs/reference.md"
GROUP: Any = typer.main.get_command(app)
RECIPE_TABLES = {
    "A member": member.MemberRecipe,
    "`[network]`": member.Network,
    "`[views]`": Views,
    "`[augment]`": member.Augment,
    "`[losses.NAME]`": member.LossTerm,
    "`[score]`": member.Score,
    "`[schedule]`": member.Schedule,
    "A pipeline": PipelineRecipe,
    "A format": Format,
    "A fusion": FusionRecipe,
    **{f"The strategy `{name}`": find_strategy(name) for name in built_in("fusion")},
}
# Options that so many commands share that they are listed once.
SHARED = ("--workspace", "--json", "--seed", "--device", "--trust-code")


def page() -> str:
    lines = [
        "# Reference",
        "",
        "`python scripts/reference.py` writes this page from the code: [commands](#commands), "
        "[recipe keys](#recipe-keys) and [the Python API](#python-api).",
        *commands(),
        *recipe_keys(),
        *python_api(),
    ]
    return "\n".join(lines) + "\n"


def commands() -> Iterator[str]:
    names = [name_of(command) for job in JOBS.values() for command in job]
    shared = [each for each in GROUP.commands["evaluate"].params if each.opts[0] in SHARED]
    yield from ["", "## Commands", "", "Most commands take these:"]
    yield from table(["option", "meaning"], map(described, shared))
    for name in names:
        command = GROUP.commands[name]
        yield from ["", f"### `{name}`", "", command.help, "", "```sh", *examples_of(name), "```"]
        yield from table(
            ["option", "meaning"], (described(each) for each in command.params if each.opts[0] not in SHARED)
        )


def described(parameter: Any) -> list[str]:
    return [f"`{typed_as(parameter)}`", meaning_of(parameter)]


def recipe_keys() -> Iterator[str]:
    yield from ["", "## Recipe keys", "", "Any recipe may also have `extends`, and a member's a `[short]` table."]
    for title, settings in RECIPE_TABLES.items():
        if fields := list(fields_of(settings)):
            about = ["", inspect.cleandoc(settings.__doc__)] if "__doc__" in vars(settings) and settings.__doc__ else []
            yield from ["", f"### {title}", *about, *table(["key", "type", "default", "meaning"], fields)]


def python_api() -> Iterator[str]:
    yield from ["", "## Python API", "", "Each name is an attribute of `pad_ensemble`."]
    for name in sorted(pad.__all__, key=str.casefold):
        named = getattr(pad, name)
        definition = definition_of(named)
        yield from ["", f"### `pad.{name}`", *about(definition)]
        if is_dataclass(named):
            yield from table(["field", "type", "default", "meaning"], fields_of(named))
        for each in definition.body if isinstance(definition, ast.ClassDef) and not is_dataclass(named) else ():
            is_shown = isinstance(each, ast.FunctionDef) and (each.name == "__init__" or name != "Workspace")
            yield from about(each) if is_shown and (each.name == "__init__" or each.name[0] != "_") else ()


def about(definition: Any) -> Iterator[str]:
    if isinstance(definition, ast.FunctionDef):
        returns = f" -> {ast.unparse(definition.returns)}" if definition.returns else ""
        signature = f"{definition.name}({ast.unparse(definition.args)}){returns}"
        yield from ["", "```text", *textwrap.wrap(signature, 116, subsequent_indent="    "), "```"]
    if docstring := ast.get_docstring(definition):
        yield from ["", docstring]


def definition_of(named: Any) -> Any:
    return ast.parse(inspect.getsource(named)).body[0]


def fields_of(settings: type) -> Iterator[list[str]]:
    """With the comment above each as its meaning."""
    for base in (each for each in reversed(settings.__mro__) if each.__module__.startswith("pad_ensemble")):
        source = inspect.getsource(base).splitlines()
        for field in definition_of(base).body:
            if isinstance(field, ast.AnnAssign) and "ClassVar" not in (kind := ast.unparse(field.annotation)):
                start = end = field.lineno - 1
                while source[start - 1].lstrip().startswith("#"):
                    start -= 1
                comment = " ".join(line.strip("# ") for line in source[start:end])
                yield [f"`{ast.unparse(field.target)}`", f"`{kind}`", default_of(field.value), comment]


def default_of(value: ast.expr | None) -> str:
    if isinstance(value, ast.Call):
        keywords = {each.arg: each.value for each in value.keywords}
        if "default_factory" in keywords:
            return f"`{ast.unparse(keywords['default_factory'])}()`"
        value = keywords.get("default")
    return "" if value is None else f"`{ast.unparse(value)}`"


def table(header: list[str], rows: Iterable[list[str]]) -> list[str]:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return ["", f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines] if lines else []


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
