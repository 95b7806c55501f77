"""What `--help` shows: the commands by job, each with an example, as wide as the terminal."""

import re
from collections.abc import Callable
from typing import Any

from typer import BadParameter
from typer.core import TyperCommand, TyperGroup
from typer.exceptions import TyperException

from pad_ensemble.cli import (
    comparing,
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
from pad_ensemble.core.errors import in_plain_words, not_known, unknown

Command = Callable[..., None]
# For each job its commands, each with the arguments of its examples.
JOBS: dict[str, dict[Command, list[str]]] = {
    "Start here": {
        running.demo: [""],
        running.run: ["quick manifest.csv --out submission.csv", "robust frames/"],
        inspecting.status: ["", "--metric acer"],
        inspecting.list_recipes: [""],
    },
    "Check faces": {
        predicting.predict: ["selfie.jpg clip.mp4 --ready", "frames/ --bundle bundle --detect"],
        serving.serve: ["--ready", "--bundle bundle --port 8080"],
        exporting.export: ["--out bundle", "--ready --single check.onnx"],
    },
    "Train": {
        data.prepare: ["manifest.csv", "train.csv --column label=target --live-label 1", "hidden.txt --split hidden"],
        training.train_member: ["cdcn", "light32 --folds 5 --as wide --set network.width=2"],
        training.add_member: ["silent-face"],
        training.distill: ["--student light32"],
        downloading.download: ["robust --out weights"],
    },
    "Fuse and choose": {
        fusing.fuse: ["", "--strategy pso-topk --metric acer --exclude light32"],
        fusing.evaluate: ["--split test"],
        comparing.compare: ["auto stack", "cdcn light32 --split test"],
        reporting.report: ["--out report.html"],
        comparing.remove: ["light32"],
    },
    "Hand in and share": {
        submitting.submit: ["--out submission.csv", "--like sample_submission.csv --higher live --out mine.csv"],
        training.score: ["cdcn --split test"],
        exchanging.import_scores: ["val.csv --split val --higher attack"],
        exchanging.export_scores: ["--split val --out team-val.csv"],
    },
}
# Click would stop at 80 columns.
SETTINGS = {"max_content_width": 120, "help_option_names": ["--help", "-h"]}


def name_of(command: Command) -> str:
    return "list" if command is inspecting.list_recipes else command.__name__.replace("_", "-")


def examples_of(name: str) -> list[str]:
    (examples,) = (each for job in JOBS.values() for command, each in job.items() if name_of(command) == name)
    return [f"pad-ensemble {name} {arguments}".strip() for arguments in examples]


def typed_as(parameter: Any) -> str:
    """`--out FILE`, `--higher live|attack` or `[IMAGES]...`."""
    choices = parameter.type_descriptor.choices
    value = parameter.metavar or ("|".join(choices) if choices else parameter.name.upper())
    if parameter.param_type_name == "argument":
        return (value if parameter.required else f"[{value}]") + ("" if parameter.nargs == 1 else "...")
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {value}"


def meaning_of(parameter: Any) -> str:
    has_default = parameter.default is not None and not isinstance(parameter.default, bool)
    ending = " Required." if parameter.required else f" By default, {parameter.default}." if has_default else ""
    return f"{parameter.help}{ending}" + (f" Or set ${parameter.envvar}." if parameter.envvar else "")


class CommandsByJob(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in self.commands and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(not_known("command", args[0], self.commands))
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, commands in JOBS.items():
            names = map(name_of, commands)
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), self.commands[name].help or "") for name in names])


class CommandWithExamples(TyperCommand):
    """Its help and its complaints are in our words, where typer's would be in those of Python's types."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except BadParameter as error:
            choices = error.param and error.param.type_descriptor.choices
            if choices and (given := re.search("'(.*)' is not one of", error.message)):
                error.message = str(unknown("value", given[1], choices))
            error.message = in_plain_words(error.message)
            raise
        except TyperException as error:
            flags = [flag for each in self.get_params(ctx) for flag in each.opts if flag.startswith("--")]
            if hasattr(error, "possibilities"):
                ctx.fail(not_known("option", vars(error)["option_name"], flags))
            raise

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(typed_as(each) for each in self.params if each.param_type_name == "argument")]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for kind in ("argument", "option"):
            if rows := [
                (typed_as(each), meaning_of(each)) for each in self.get_params(ctx) if each.param_type_name == kind
            ]:
                with formatter.section(f"{kind.capitalize()}s"):
                    formatter.write_dl(rows)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Examples"):
            for example in examples_of(self.name or ""):
                formatter.write(f"  {example}\n")
