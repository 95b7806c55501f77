"""The `pad-ensemble` command. It parses and prints; each command imports its stage only when it runs."""

import logging
import os
import sys
import warnings

import typer

from pad_ensemble.cli import (
    data,
    downloading,
    exchanging,
    exporting,
    fusing,
    inspecting,
    predicting,
    reporting,
    running,
    serving,
    submitting,
    training,
)
from pad_ensemble.core.errors import PadError
from pad_ensemble.core.installs import not_installed
from pad_ensemble.core.progress import log, show_progress
from pad_ensemble.core.torchrun import is_first_process
from pad_ensemble.core.wording import speaking_as_command

app = typer.Typer(
    help="Train, fuse and submit face anti-spoofing ensembles. New here? Try: pad-ensemble demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    running.demo,
    running.run,
    data.prepare,
    training.train_member,
    training.add_member,
    training.score,
    training.distill,
    fusing.fuse,
    fusing.evaluate,
    reporting.report,
    submitting.submit,
    exchanging.import_scores,
    exchanging.export_scores,
    predicting.predict,
    exporting.export,
    serving.serve,
    downloading.download,
    inspecting.status,
):
    app.command()(command)
app.command("list")(inspecting.list_recipes)


def main(arguments: list[str] | None = None) -> None:
    show_progress()
    # Our own limit on pixels stands in for Pillow's warning. A program that imports the library keeps its own filters.
    warnings.filterwarnings("ignore", message=".*decompression bomb")
    if not is_first_process():
        log.setLevel(logging.ERROR)
        sys.stdout = open(os.devnull, "w")  # noqa: PTH123, SIM115
    try:
        with speaking_as_command():
            app(arguments, prog_name="pad-ensemble")
    except (PadError, OSError, ModuleNotFoundError) as error:
        typer.echo(f"Error: {not_installed(error) if isinstance(error, ModuleNotFoundError) else error}", err=True)
        sys.exit(1)
