"""Compares recipes on three subject-grouped folds over train and val. Test is never read.

python benchmarks/folds.py MANIFEST "resnet18" "light32 augment.gamma=0.4" "resnet18 + light32"

A candidate is a member with `--set` changes, or several joined by " + ", which `auto` fuses. Members train on two
folds and keep their last weights. Each subject of the third is judged with the fusion and the EER threshold of that
fold's other subjects: as it was filmed, and again under made-up lighting.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

import pad_ensemble as pad
from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.fusion import ValScores, fit_fusion
from pad_ensemble.members.jobs import plan_job
from pad_ensemble.metrics import Metric, auc, eer_threshold
from pad_ensemble.recipes.files import parse_changes
from pad_ensemble.recipes.fusions import load_fusion_recipe

FOLDS = 3
CONDITIONS = ("val", "relit")
AUTO = load_fusion_recipe("auto", {})


def relit(image: np.ndarray, seed: int) -> np.ndarray:
    """Another exposure, tone curve and white balance, and a lamp from one side."""
    rng = np.random.default_rng(seed)
    down, across = np.meshgrid(*(np.linspace(-1, 1, side) for side in image.shape[:2]), indexing="ij")
    lamp = np.exp(rng.uniform(-0.2, 0.2) * down + rng.uniform(-0.4, 0.4) * across)[..., None]
    gains = np.exp(rng.uniform(-0.5, 0.2) + rng.uniform(-0.12, 0.12, 3))
    return (255 * (image / 255 * lamp * gains).clip(0, 1) ** np.exp(rng.uniform(-0.35, 0.35))).round().astype(np.uint8)


def changed_copies(paths: pd.Series, prefix: Path, change: Callable[[np.ndarray, int], np.ndarray]) -> list[str]:
    copies = [f"{prefix}-{row}.png" for row in range(len(paths))]
    for row, (original, copy) in enumerate(zip(paths, copies, strict=True)):
        if not Path(copy).exists():
            cv2.imwrite(copy, change(cv2.imread(original), row))
    return copies


def prepare_folds(manifest: Path, folder: Path, scale: float) -> list[tuple[pad.Workspace, pd.DataFrame]]:
    """For each fold, a workspace whose val is that fold, and the fold's rows."""
    samples = pd.read_csv(manifest, dtype=str).query("split != 'test'").reset_index()[["path", "label", "subject"]]
    samples["path"] = [str(manifest.resolve().parent / path) for path in samples["path"]]
    if scale != 1:
        shrunk = partial(cv2.resize, dsize=None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        samples["path"] = changed_copies(samples["path"], folder / "small", lambda image, _: shrunk(image))
    copies = samples.assign(path=changed_copies(samples["path"], folder / "relit", relit))
    folds = []
    for fold in range(FOLDS):
        held_out = pd.factorize(samples["subject"], sort=True)[0] % FOLDS == fold
        workspace, listing = pad.Workspace(folder / f"fold-{fold}"), folder / f"fold-{fold}.csv"
        if not listing.exists():
            samples.assign(split=np.where(held_out, "val", "train")).to_csv(listing, index=False)
            pad.prepare(workspace, listing)
            copies[held_out].drop(columns="subject").to_csv(folder / "relit.csv", index=False)
            pad.prepare(workspace, folder / "relit.csv", "relit")
        folds.append((workspace, samples[held_out]))
    return folds


def train(workspace: pad.Workspace, member: str, seed: int) -> tuple[str, float]:
    """The member's name in the workspace, and the seconds that it took."""
    recipe, *assignments = member.split()
    changes = parse_changes(assignments) | {"schedule.validations": 1, "schedule.val_samples": 4}
    options = pad.TrainOptions(changes=changes, seed=seed)
    name = fingerprint(plan_job(workspace, recipe, None, options).settings())
    return name, pad.train_member(workspace, recipe, name, options).training.seconds


def margins(scores: dict[str, Floats], names: list[str], rows: pd.DataFrame) -> dict[str, Floats]:
    """How far each sample lies on the attack side of a threshold that its subject had no part in."""
    is_attack, subjects = (rows["label"] == "attack").to_numpy(), rows["subject"].factorize()[0]
    result = {condition: np.empty(len(rows)) for condition in scores}
    for subject in set(subjects):
        own = subjects == subject
        others = ValScores(tuple(names), ("probability",) * len(names), scores["val"], is_attack, subjects).rows(~own)
        fusion = fit_fusion(AUTO, others, Metric())
        threshold = eer_threshold(fusion.apply(others.scores), others.is_attack)
        for condition, table in scores.items():
            result[condition][own] = fusion.apply(table[own]) - threshold
    return result


def judge(candidate: str, folds: list[tuple[pad.Workspace, pd.DataFrame]], seeds: int) -> str:
    records, seconds = [], []
    for seed in range(seeds):
        for workspace, rows in folds:
            names, times = zip(*(train(workspace, member, seed) for member in candidate.split(" + ")), strict=True)
            seconds.append(sum(times))
            scores = {split: np.column_stack([*pad.score(workspace, names, split).values()]) for split in CONDITIONS}
            is_attack = (rows["label"] == "attack").to_numpy()
            for condition, margin in margins(scores, list(names), rows).items():
                acer = (np.mean(margin[is_attack] < 0) + np.mean(margin[~is_attack] >= 0)) / 2
                records.append({"condition": condition, "acer": acer, "auc": auc(margin, is_attack)})
    means = pd.DataFrame(records).groupby("condition").mean()
    cells = [f"{means.acer[condition]:.2%} | {means.auc[condition]:.4f}" for condition in CONDITIONS]
    return f"| {candidate} | {' | '.join(cells)} | {np.mean(seconds):.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path, help="path,label,subject,split; each subject needs both labels")
    parser.add_argument("candidates", nargs="+")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="shrinks the faces first")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the trained members for later calls")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).resolve() / f"scale-{arguments.scale:g}"
        folder.mkdir(parents=True, exist_ok=True)
        folds = prepare_folds(arguments.manifest, folder, arguments.scale)
        print("| candidate | ACER | AUC | relit ACER | relit AUC | seconds |\n|---|---|---|---|---|---|")
        for candidate in arguments.candidates:
            print(judge(candidate, folds, arguments.seeds), flush=True)


if __name__ == "__main__":
    main()
