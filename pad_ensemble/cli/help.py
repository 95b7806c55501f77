"""What `--help` shows: the commands by job, each with an example, as wide as the terminal."""

from collections.abc import Callable
from typing import Any

from typer.core import TyperCommand, TyperGroup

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


class CommandsByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, commands in JOBS.items():
            names = map(name_of, commands)
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), self.commands[name].help or "") for name in names])


class CommandWithExamples(TyperCommand):
    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Examples"):
            for example in examples_of(self.name or ""):
                formatter.write(f"  {example}\n")
