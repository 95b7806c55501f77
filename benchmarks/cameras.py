"""Each camera held out in turn, from training, fusion and threshold alike: HTER at a pipeline's own threshold, and EER.

python benchmarks/cameras.py CAMERAS.csv [SIDE...] [--seeds 3] [--train-on CAMERA] [--jobs N] [--keep DIR]

A side is `silent-face`, `resnet`, a pipeline, or any members joined by +. Changes may follow it, as in
"resnet18-p64 *.augment.simulate.moire=0.2". The list has path,label,domain,subject,video,x,y,w,h.
"""

import argparse
import logging
import shutil
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import fine_tuned
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import pad_ensemble as pad
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.metrics import Metric, Metrics, eer_threshold, measure
from pad_ensemble.recipes.files import built_in, parse_changes
from pad_ensemble.recipes.pipeline import PipelineRecipe

SIDES = ("silent-face", "resnet", "quick", "robust")


@dataclass(frozen=True)
class Trial:
    side: str
    seed: int
    # With the columns of the list, and `split`.
    samples: pd.DataFrame
    folder: Path
    keep: bool
    # A workspace to start from, for its features.
    start: Path | None
    device: str | None


def prepared(trial: Trial) -> pad.Workspace:
    trial.folder.mkdir(parents=True, exist_ok=True)
    if trial.start:
        shutil.copytree(trial.start, trial.folder / "work", ignore=shutil.ignore_patterns("margin-*", "members"))
    trial.samples.to_csv(manifest := trial.folder / "manifest.csv", index=False)
    pad.prepare(
        workspace := pad.Workspace(trial.folder / "work"), manifest, options=pad.PrepareOptions(seed=trial.seed)
    )
    return workspace


def by_camera(test: pd.DataFrame, scores: np.ndarray, threshold: float) -> dict[str, Metrics]:
    is_attack = (test["label"] == "attack").to_numpy()
    return {
        camera: measure(scores[rows], is_attack[rows], Metric(), threshold)
        for camera, rows in test.groupby("domain").indices.items()
    }


def silent_face(trial: Trial, workspace: pad.Workspace) -> dict[str, dict[str, Metrics]]:
    """As its maker runs it: nothing is fitted, and the threshold is 0.5."""
    pad.add_member(workspace, "silent-face")
    return {"": by_camera(workspace.splits.select("test").samples, pad.score(workspace)["silent-face"], 0.5)}


def resnet(trial: Trial, workspace: pad.Workspace) -> dict[str, dict[str, Metrics]]:
    train, val, test = (workspace.splits.select(name).samples for name in ("train", "val", "test"))
    model = fine_tuned.fine_tune(train, trial.seed, trial.device or "cpu")
    threshold = eer_threshold(fine_tuned.p_attack(model, val), (val["label"] == "attack").to_numpy())
    return {"": by_camera(test, fine_tuned.p_attack(model, test), threshold)}


def pipeline(trial: Trial, workspace: pad.Workspace) -> dict[str, dict[str, Metrics]]:
    name, *changes = trial.side.split()
    recipe = name if name in built_in("pipelines") else PipelineRecipe(members=name.split("+"), fusions=["mean"])
    train = pad.TrainOptions(changes=parse_changes(changes), schedule="short", seed=trial.seed, device=trial.device)
    test, results = workspace.splits.select("test"), {}
    # The whole pipeline comes last, and so is what a kept workspace holds.
    for without in (["silent-face"], []) if name == "robust" else ([],):
        outcome = pad.run(workspace, recipe, options=pad.RunOptions(train=train, without=without))
        scores = pd.read_csv(outcome.submission.file)["p_attack"].to_numpy()
        results[" without ready-made members" if without else ""] = by_camera(
            test.samples, scores, workspace.fusions()[outcome.current].threshold
        )
    return results


def timed(trial: Trial) -> tuple[dict[str, dict[str, Metrics]], float]:
    logging.getLogger("pad_ensemble").setLevel(logging.ERROR)
    started = time.perf_counter()
    results = {"silent-face": silent_face, "resnet": resnet}.get(trial.side, pipeline)(trial, prepared(trial))
    seconds = time.perf_counter() - started
    if not trial.keep:
        shutil.rmtree(trial.folder)
    return results, seconds


def with_features(cameras: Path, folder: Path, device: str | None) -> Path:
    """A workspace that has those of the probes for every frame. They depend on no label."""
    pad.prepare(workspace := pad.Workspace(folder / "features"), cameras)
    for probe in ("dino-probe", "dino-probe-140"):
        pad.train_member(workspace, probe, options=pad.TrainOptions(device=device))
    return workspace.root


def trials(arguments: argparse.Namespace, side: str, folder: Path, start: Path | None) -> list[Trial]:
    samples = pd.read_csv(arguments.cameras, dtype=str, na_filter=False)
    samples["path"] = [str((arguments.cameras.parent / path).resolve()) for path in samples["path"]]
    cameras = samples["domain"]
    tests = (
        {"others": cameras != arguments.train_on}
        if arguments.train_on
        else {name: cameras == name for name in sorted(set(cameras))}
    )
    name = side if side in SIDES else fingerprint(side)
    return [
        Trial(
            side,
            seed,
            samples.assign(split=np.where(is_test, "test", "train")),
            folder / f"{name}-{camera}-{seed}",
            bool(arguments.keep),
            start,
            arguments.device,
        )
        for seed in range(1 if side == "silent-face" else arguments.seeds)
        for camera, is_test in tests.items()
    ]


def print_rows(side: str, outcomes: list[tuple[dict[str, dict[str, Metrics]], float]]) -> None:
    for variant in outcomes[0][0]:
        seeds = defaultdict(list)
        for results, _ in outcomes:
            for camera, figures in results[variant].items():
                seeds[camera].append((figures.acer, figures.eer))
        hter, eer = np.array([seeds[camera] for camera in sorted(seeds)]).T
        cells = [f"{rate:.1%}" for rate in (*hter.mean(axis=0), hter.mean(), eer.mean())]
        each_seed, minutes = (
            ", ".join(f"{rate:.1%}" for rate in hter.mean(axis=1)),
            max(seconds for _, seconds in outcomes) / 60,
        )
        print(f"| {side}{variant} | {' | '.join(cells)} | {each_seed} | {minutes:.1f} min |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cameras", type=Path)
    parser.add_argument("sides", nargs="*", default=SIDES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--train-on", metavar="CAMERA", help="train on this one alone, and test on each other")
    parser.add_argument("--device")
    parser.add_argument("--jobs", type=int, default=1, help="runs side by side, which spoils the times")
    parser.add_argument("--share-features", action="store_true", help="work them out once, which spoils the times too")
    parser.add_argument("--keep", type=Path, help="a folder to keep the workspaces in")
    arguments = parser.parse_args()

    cameras = sorted(set(pd.read_csv(arguments.cameras, dtype=str)["domain"]) - {arguments.train_on})
    header = ["", *cameras, "mean HTER", "mean EER", "HTER of each seed", "longest run"]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        start = with_features(arguments.cameras, folder, arguments.device) if arguments.share_features else None
        by_side = {side: trials(arguments, side, folder, start) for side in arguments.sides}
        outcomes = Parallel(arguments.jobs, return_as="generator", batch_size=1)(
            delayed(timed)(trial) for own in by_side.values() for trial in own
        )
        for side, own in by_side.items():
            print_rows(side, [next(outcomes) for _ in own])
        list(outcomes)  # joblib warns of a generator that is not run to its end.


if __name__ == "__main__":
    main()
