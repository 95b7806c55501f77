"""Seconds for a whole command, and for the same call from a running program, on a small and a large generated input.

python benchmarks/features.py [readers|clips|members]...
"""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import downloads
import pandas as pd
from scale import SMALL_MEMBER

import pad_ensemble as pad
from pad_ensemble.recipes.files import parse_changes

Timings = Iterator[tuple[str, tuple[float, float]]]
SHORT_TRAINING = [*SMALL_MEMBER, "schedule.steps=100"]


def timed(folder: Path, arguments: Sequence[object], call: Callable[[pad.Workspace], object]) -> tuple[float, float]:
    """Each side has a workspace of its own, so that neither finds the other's work done."""
    os.sync()
    started = time.perf_counter()
    command = [sys.executable, "-m", "pad_ensemble", *map(str, arguments), "--workspace", folder / "command"]
    if (finished := subprocess.run(command, capture_output=True, text=True)).returncode:
        sys.exit(finished.stderr)
    between = time.perf_counter()
    call(pad.Workspace(folder / "call"))
    return between - started, time.perf_counter() - between


def preparing(folder: Path, source: Path) -> tuple[float, float]:
    return timed(folder, ["prepare", source], partial(pad.prepare, source=source))


def readers(folder: Path, count: int) -> Timings:
    for layout in downloads.OF_IMAGES:
        yield f"prepare, {layout.__name__}", preparing(folder, layout(folder / "download", count))
        shutil.rmtree(folder)


def clips(folder: Path, count: int) -> Timings:
    yield "prepare, clips", preparing(folder, downloads.clips(folder / "download", count))


def members(folder: Path, count: int) -> Timings:
    def training(recipe: str, name: str, folds: int | None, changes: Sequence[str]) -> tuple[float, float]:
        flags = [f"--as={name}", *(f"--set={each}" for each in changes), *([f"--folds={folds}"] if folds else [])]
        options = pad.TrainOptions(changes=parse_changes(changes), folds=folds)
        return timed(
            folder, ["train-member", recipe, *flags], lambda each: pad.train_member(each, recipe, name, options)
        )

    preparing(folder, downloads.csv(folder / "download", count))
    yield "train-member", training("light32", "one", None, SHORT_TRAINING)
    yield "train-member --folds 3", training("light32", "three", 3, SHORT_TRAINING)
    yield "a probe", training("dino-probe", "probe", None, ["views.size=28"])
    yield "a probe again, --folds 3", training("dino-probe", "probes", 3, ["views.size=28"])
    yield "compare", timed(folder, ["compare", "three", "probes"], lambda each: pad.compare(each, "three", "probes"))
    fusing = pad.FuseOptions(members=["one", "three"])
    yield "fuse", timed(folder, ["fuse", "--members=one,three"], lambda each: pad.fuse(each, options=fusing))
    exporting = partial(pad.export, out=None, options=pad.ExportOptions(single=folder / "call.onnx"))
    yield "export --single", timed(folder, ["export", "--single", folder / "command.onnx"], exporting)


SIZES = {readers: (400, 20_000), clips: (10, 100), members: (400, 20_000)}


def main(*names: str) -> None:
    logging.getLogger("pad_ensemble").setLevel(logging.ERROR)
    for feature, sizes in SIZES.items():
        if names and feature.__name__ not in names:
            continue
        columns = {}
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                columns[size] = pd.DataFrame(dict(feature(Path(folder, "work"), size)), index=["command", "call"]).T
        print(pd.concat(columns, axis=1).round(1).to_string(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
