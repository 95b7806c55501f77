"""Every fusion strategy on real score sets, fitted on val and measured on test; then the speed of fusion.

PAD_ENSEMBLE_DATA=DIR python benchmarks/fusion.py [accuracy] [speed] [choosing]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.fusion import FusionRecipe, Scale, ValScores, fit_fusion, out_of_fold, plain_mean
from pad_ensemble.fusion.normalisers import Normalised, fit_normalisers
from pad_ensemble.fusion.objective import Objective
from pad_ensemble.fusion.weights import as_shares
from pad_ensemble.metrics import Metric, eer_threshold, measure, probability
from pad_ensemble.metrics.bootstrap import Resamples, central_95
from pad_ensemble.metrics.roc import threshold_rank
from pad_ensemble.metrics.steady import steady_draws, steady_value
from pad_ensemble.recipes.files import built_in, read_recipe

RECIPES = {name: FusionRecipe.checked(read_recipe(file), file) for name, file in built_in("fusion").items()}
PROBABILITY: tuple[Scale] = ("probability",)
SURF_METRIC = Metric(fpr=1e-4, positive="live")
FASD_METRIC = Metric(fpr=0.01)


def read_scores(file: Path, higher: str) -> ValScores:
    table = pd.read_csv(file)
    members = tuple(column for column in table if column not in ("id", "label", "subject"))
    scores = table[list(members)].to_numpy()
    return ValScores(
        members,
        PROBABILITY * len(members),
        scores if higher == "attack" else 1 - scores,
        (table["label"] == "attack").to_numpy(),
        table["subject"].to_numpy() if "subject" in table else None,
    )


def misses(val: ValScores, test: ValScores, metric: Metric) -> pd.Series:
    best = np.argmin([metric.cost(scores, val.is_attack) for scores in val.scores.T])
    fused = {"best member on val": test.scores[:, best], "plain mean": plain_mean(test.scores, test.scales)}
    fitted = {name: fit_fusion(recipe, val, metric, seed=0, choose=True) for name, recipe in RECIPES.items()}
    fused |= {name: fusion.apply(test.only(fusion.members).scores) for name, fusion in fitted.items()}
    return pd.Series({name: metric.cost(scores, test.is_attack) for name, scores in fused.items()})


def sets_of_six(val: ValScores) -> list[list[str]]:
    rng = np.random.default_rng(0)
    return [[val.members[column] for column in rng.choice(42, 6, replace=False)] for _ in range(100)]


def report_accuracy(data: Path) -> None:
    val, test = (read_scores(data / f"casia-surf-scores/{split}.csv.gz", "live") for split in ("val", "test"))
    fasd_val, fasd_test = (read_scores(data / f"casia-fasd-scores/{split}.csv", "attack") for split in ("val", "test"))
    sixes = sets_of_six(val)
    table = {
        "SURF, all 42": misses(val, test, SURF_METRIC),
        "SURF, sets of 6": sum(misses(val.only(six), test.only(six), SURF_METRIC) for six in sixes) / len(sixes),
        "FASD, 15 regions": misses(fasd_val, fasd_test, FASD_METRIC),
    }
    print("Positives missed on test (SURF: live at FPR 0.0001; FASD: attacks at FPR 0.01)")
    print(pd.DataFrame(table).to_string(float_format="{:.3%}".format), end="\n\n")


def report_choosing(data: Path) -> None:
    """What it costs on test to pick a strategy by its out-of-fold figure, against always taking auto."""
    val, test = (read_scores(data / f"casia-surf-scores/{split}.csv.gz", "live") for split in ("val", "test"))
    drawn, costs = Resamples(val.is_attack), []
    for six in sets_of_six(val):
        folded = {
            name: out_of_fold(recipe, val.only(six), SURF_METRIC, choose=True) for name, recipe in RECIPES.items()
        }
        figures = {name: steady_value(scores, val.is_attack, SURF_METRIC) for name, scores in folded.items()}
        draws = {name: steady_draws(scores, drawn, SURF_METRIC) for name, scores in folded.items()}
        clearly_better = [name for name in RECIPES if central_95(draws[name] - draws["auto"])[0] > 0]
        picks = {
            "always auto": "auto",
            "the best figure at one threshold and one cut": max(
                RECIPES, key=lambda name: SURF_METRIC.value(folded[name][0], val.is_attack)
            ),
            "the best figure": max(figures, key=figures.get),
            "auto, unless another is clearly better": max(clearly_better, key=figures.get, default="auto"),
        }
        costs.append(pd.Series(picks).map(misses(val.only(six), test.only(six), SURF_METRIC)))
    mean = pd.DataFrame(costs).mean()
    print(pd.DataFrame({"missed, %": 100 * mean, "against auto": mean / mean["always auto"]}).round(3), end="\n\n")


def report_cameras(data: Path) -> None:
    """Each camera in turn is left out of the fit and the threshold."""
    table, metric = pd.read_csv(data / "public/scores.csv"), Metric.parse("acer")
    members = tuple(column for column in table.select_dtypes("float"))
    cameras, names = pd.factorize(table["subject"])
    rows = ValScores(
        members,
        PROBABILITY * len(members),
        table[list(members)].to_numpy(),
        (table["label"] == "attack").to_numpy(),
        cameras,
    )

    def acer(recipe: FusionRecipe, camera: int) -> float:
        val, test = rows.rows(cameras != camera), rows.rows(cameras == camera)
        fusion = fit_fusion(recipe, val, metric)
        threshold = eer_threshold(fusion.apply(val.scores), val.is_attack)
        return measure(fusion.apply(test.scores), test.is_attack, metric, threshold).acer

    errors = {name: [acer(RECIPES[name], camera) for camera in range(len(names))] for name in ("auto", "mean", "stack")}
    print("ACER on a camera that the fusion was not fitted on")
    print(
        pd.DataFrame(errors, names)
        .T.assign(mean=lambda each: each.mean(axis=1))
        .to_string(float_format="{:.1%}".format)
    )


def generated_scores(count: int, width: int) -> ValScores:
    """Correlated members of unequal skill, with AUCs from 0.96 to 0.998."""
    rng = np.random.default_rng(0)
    is_attack = rng.random(count) < 0.5
    noise = 0.6 * rng.normal(size=(count, 1)) + 0.8 * rng.normal(size=(count, width))
    scores = probability(2 * (noise + np.outer(is_attack - 0.5, np.linspace(2.5, 4, width))))
    return ValScores(tuple(f"m{column}" for column in range(width)), PROBABILITY * width, scores, is_attack)


def median_seconds(work: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def miss_rate_by_sklearn(scores: Floats, is_attack: Flags, fpr: float) -> float:
    """The challenge's rule, read off the ROC curve: the last point with fewer than k false positives."""
    false_rates, true_rates, _ = roc_curve(is_attack, scores, drop_intermediate=False)
    negatives = np.count_nonzero(~is_attack)
    return 1 - true_rates[np.rint(false_rates * negatives) < threshold_rank(fpr, negatives)][-1]


def report_objective_speed(val: ValScores) -> None:
    metric, recipe = Metric(), RECIPES["pso-topk"]
    settings = recipe.model_dump()
    values = Normalised.of(val.scores, val.members, fit_normalisers(recipe.normalise, val)).values
    top = -np.sort(-values)[:, : settings["k"]]
    swarm = as_shares(np.random.default_rng(0).random((settings["particles"], settings["k"])))
    objective = Objective(top, val.is_attack, metric)

    def loop() -> list[float]:
        return [miss_rate_by_sklearn(top @ weights, val.is_attack, metric.fpr) for weights in swarm]

    np.testing.assert_allclose(objective.metric_costs(swarm), loop(), rtol=0, atol=1e-12)
    ours, theirs = median_seconds(lambda: objective(swarm), 100), median_seconds(loop, 5)
    print(
        f"Objective, {len(swarm)} particles on 50,000 x 6: {ours * 1e3:.2f} ms; "
        f"roc_curve loop {theirs * 1e3:.0f} ms; {theirs / ours:.0f}x, with equal values"
    )


def report_command_speed(val: ValScores) -> None:
    program = shutil.which("pad-ensemble", path=Path(sys.executable).parent) or "pad-ensemble"
    with tempfile.TemporaryDirectory() as folder:

        def run(*arguments: str) -> None:
            done = subprocess.run([program, *arguments, "--workspace", "work"], cwd=folder, capture_output=True)
            if done.returncode:
                sys.exit(f"pad-ensemble {arguments[0]} failed:\n{done.stderr.decode()}")

        table = pd.DataFrame(val.scores, columns=val.members)
        table.insert(0, "label", np.where(val.is_attack, "attack", "live"))
        table.to_csv(Path(folder, "val.csv"), index_label="id")
        run("import-scores", "val.csv", "--split", "val", "--higher", "attack")
        seconds = median_seconds(lambda: run("fuse", "--strategy", "pso-topk"), 3)
    print(f"pad-ensemble fuse --strategy pso-topk on 50,000 x 6, whole process: {seconds:.2f} s")


def report_auto_speed(data: Path) -> None:
    job = RECIPES["auto"], read_scores(data / "casia-surf-scores/val.csv.gz", "live"), SURF_METRIC
    seconds = median_seconds(lambda: (fit_fusion(*job), out_of_fold(*job)), 1)
    print(f"auto on 9,608 x 42, fit and out-of-fold figure: {seconds:.2f} s")


def main(parts: list[str]) -> None:
    if not set(parts) <= {"accuracy", "speed", "choosing"}:
        sys.exit(__doc__)
    data = os.environ.get("PAD_ENSEMBLE_DATA")
    if not data:
        print("Skipping the real score sets: PAD_ENSEMBLE_DATA does not name their folder.")
    if data and "accuracy" in parts:
        report_accuracy(Path(data))
        report_cameras(Path(data))
    if data and "choosing" in parts:
        report_choosing(Path(data))
    if "speed" in parts:
        generated = generated_scores(50_000, 6)
        report_objective_speed(generated)
        if data:
            report_auto_speed(Path(data))
        report_command_speed(generated)


if __name__ == "__main__":
    main(sys.argv[1:] or ["accuracy", "speed"])
