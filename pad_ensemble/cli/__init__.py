"""The `pad-ensemble` command. It parses and prints; each command imports its stage only when it runs."""

import logging
import os
import sys
import warnings
from typing import Annotated

import typer

from pad_ensemble.cli.help import JOBS, SETTINGS, CommandsByJob, CommandWithExamples, name_of
from pad_ensemble.core.errors import PadError
from pad_ensemble.core.installs import not_installed
from pad_ensemble.core.progress import log, show_progress
from pad_ensemble.core.torchrun import is_first_process
from pad_ensemble.core.wording import speaking_as_command

app = typer.Typer(
    cls=CommandsByJob,
    help="Face anti-spoofing: check a face with no training, or train, fuse and ship an ensemble.",
    epilog="For a command's options and examples: pad-ensemble COMMAND --help",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings=SETTINGS,
)
for commands in JOBS.values():
    for command in commands:
        app.command(name_of(command), cls=CommandWithExamples)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import distributions

        # The same code is installed under one of two names.
        found = (each for name in ("pad-ensemble", "pad-ensemble-predict") for each in distributions(name=name))
        typer.echo(next((f"{each.name} {each.version}" for each in found), "pad-ensemble, not installed"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    show_progress(once=True)
    # A library's warnings are for its programmers. A program that imports ours keeps its own filters, as does -W.
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    if not is_first_process():
        log.setLevel(logging.ERROR)
        sys.stdout = open(os.devnull, "w")  # noqa: PTH123, SIM115
    try:
        with speaking_as_command():
            app(arguments, prog_name="pad-ensemble")
    except (PadError, OSError, ModuleNotFoundError) as error:
        typer.echo(f"Error: {not_installed(error) if isinstance(error, ModuleNotFoundError) else error}", err=True)
        sys.exit(1)
