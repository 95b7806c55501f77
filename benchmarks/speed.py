"""pad-ensemble beside the plain PyTorch baseline of plain.py, as ratios from one run.

python benchmarks/speed.py MANIFEST [MEMBER...] [--device cuda] [--set KEY=VALUE]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context

import numpy as np
import plain
import torch

import pad_ensemble as pad
from pad_ensemble.inference.scoring import score_rows
from pad_ensemble.members.jobs import plan_job
from pad_ensemble.members.networks import build_trainer
from pad_ensemble.members.runs import Plan
from pad_ensemble.nn.classifier import to_images
from pad_ensemble.recipes.files import built_in, parse_changes
from pad_ensemble.recipes.member import load_member_recipe
from pad_ensemble.training.classifiers import flops_per_view, scorer_of
from pad_ensemble.training.devices import resolve_device, tuned
from pad_ensemble.training.loop import Trainer
from pad_ensemble.training.ranks import Ranks

SECONDS = 3
LOADING_BATCH = 256
ENDLESS = 4000
# Sizes the number of images scored, so that each member takes a few seconds.
SCORING_FLOPS = {"cpu": 6e11, "cuda": 1e14}


@dataclass(frozen=True)
class Setup:
    root: str
    members: list[str]
    device: torch.device
    changes: dict[str, object]

    def trainer(self, member: str) -> Trainer:
        schedule, workspace = "short" if self.device.type == "cpu" else "full", pad.Workspace(self.root)
        options = pad.TrainOptions(None, {"schedule.steps": ENDLESS} | self.changes, schedule, pretrained=False)
        trainer = build_trainer(Plan(workspace, plan_job(workspace, member, None, options)), None, Ranks(self.device))
        # With BatchNorm's first statistics every image would get the same score, and the two sides could not differ.
        torch.manual_seed(0)
        batch = trainer.batches.finish(trainer.batches.gather(0, 4), self.device)
        torch.optim.swa_utils.update_bn([batch.images], trainer.state.learner.member.network)
        return trainer

    def paths(self) -> list[str]:
        splits = pad.Workspace(self.root).splits
        return splits.rows(splits["train"])["path"].tolist()

    def rows_to_score(self, trainer: Trainer) -> np.ndarray:
        views = trainer.batches.views
        each = flops_per_view(trainer.state.learner.member, views) * views.count
        trainer.state.learner.train()
        count = int(np.clip(SCORING_FLOPS[self.device.type] / each, 4, len(trainer.batches)))
        return np.linspace(0, len(trainer.batches) - 1, count, dtype=int)

    def rate(self, work: Callable[[], object], items: int) -> float:
        """Items a second, once warm. Compiling and starting workers are not counted, on either side."""
        for seconds, least in ((SECONDS / 3, 1 if self.device.type == "cpu" else 5), (SECONDS, 1)):
            started, calls = time.perf_counter(), 0
            while calls < least or time.perf_counter() - started < seconds:
                work()
                calls += 1
            if self.device.type == "cuda":
                torch.cuda.synchronize()
        return items * calls / (time.perf_counter() - started)


def loading_rate(setup: Setup) -> float:
    """With no spoiling of patches, which the baseline does not do either."""
    plain_views = setup.changes | {"augment.degrade_chance": 0, "augment.junk_chance": 0}
    batches, numbers = replace(setup, changes=plain_views).trainer("light32").batches, iter(range(10**9))

    def load() -> None:
        to_images(torch.from_numpy(batches.gather(next(numbers), LOADING_BATCH).pixels), batches.per_white)

    return setup.rate(load, LOADING_BATCH)


def ours(setup: Setup) -> dict[object, object]:
    resolve_device(str(setup.device))
    results: dict[object, object] = {
        "loading": loading_rate(setup),
        "loading, no store": loading_rate(replace(setup, root=f"{setup.root}-no-store")),
    }
    for name in setup.members:
        trainer = setup.trainer(name)
        rows, store, raw = setup.rows_to_score(trainer), trainer.batches.store, trainer.raw_batches()
        scorer = scorer_of(trainer.state.learner.member, trainer.batches.views, setup.device)
        logits = []
        results[name, "scoring"] = setup.rate(lambda: logits.append(score_rows([scorer], store, rows, name)), len(rows))  # noqa: B023
        results[name, "logits"], results[name, "precision"] = logits[0][:, 0], trainer.precision
        with tuned(setup.device):
            results[name, "training"] = setup.rate(lambda: trainer.step(raw), trainer.plan.schedule.batch_size)  # noqa: B023
    return results


def baseline(setup: Setup) -> dict[object, object]:
    paths, batches = setup.paths(), setup.trainer("light32").batches
    files = plain.Files(paths, batches.labels.is_attack, batches.views, None)
    loading = iter(plain.loader(files, LOADING_BATCH, ENDLESS, setup.device))
    results: dict[object, object] = {"loading": setup.rate(loading.__next__, LOADING_BATCH)}
    results["loading, no store"] = results["loading"]
    several = plain.SeveralPatches(paths, batches.labels.is_attack, batches.views, None)
    loading = iter(plain.loader(several, LOADING_BATCH // several.count, 10 * ENDLESS, setup.device))
    results["loading, several"] = setup.rate(loading.__next__, LOADING_BATCH)
    del loading
    for name in setup.members:
        trainer = setup.trainer(name)
        rows, learner, batches = setup.rows_to_score(trainer), trainer.state.learner, trainer.batches
        learner.member = plain.plain_twin(learner.member)
        score = plain.scoring(learner.member, [paths[row] for row in rows], batches.views, setup.device)
        results[name, "logits"], results[name, "scoring"] = score(), setup.rate(score, len(rows))
        del score
        files, schedule = (
            plain.Files(paths, batches.labels.is_attack, batches.views, batches.augment),
            trainer.plan.schedule,
        )
        step = plain.training(learner, plain.loader(files, schedule.batch_size, ENDLESS, setup.device), setup.device)
        results[name, "training"] = setup.rate(step, schedule.batch_size)
        del step
    return results


def command_seconds(*arguments: str) -> float:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "pad_ensemble", *arguments], check=True, capture_output=True)
        return time.perf_counter() - started

    return float(np.median([once() for _ in range(5)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", help="RGB images with no boxes and no label but live or attack")
    parser.add_argument("members", nargs="*", help="by default, every RGB member but the probes")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    members = given.members or [
        name
        for name in built_in("models")
        if (recipe := load_member_recipe(name)).views.planes == ("rgb",) and recipe.kind == "trained"
    ]
    with tempfile.TemporaryDirectory() as folder:
        pad.prepare(pad.Workspace(root := f"{folder}/work"), given.manifest)
        pad.prepare(pad.Workspace(f"{root}-no-store"), given.manifest, options=pad.PrepareOptions(store=False))
        setup, sides = Setup(root, members, torch.device(given.device), parse_changes(given.set)), []
        # A process each, so that the baseline gains nothing from the way we set up the allocator.
        for side in (baseline, ours):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                sides.append(pool.submit(side, setup).result())
        commands = {name: command_seconds(name, "--workspace", root) for name in ("status", "list")}
        commands["--help"] = command_seconds("--help")

    def compared(key: object) -> str:
        theirs, mine = (side[key] for side in sides)
        return f"{theirs:,.1f} | {mine:,.1f} | {mine / theirs:.1f}x"

    print(f"Batches of 32 px patches a second, plain | ours | ratio: {compared('loading')}")
    print(f"With no store: {compared('loading, no store')}")
    print(f"The baseline, given 32 patches from each decode too: {sides[0]['loading, several']:,.1f}\n")
    print("| member | precision | training: plain | ours | ratio | scoring: plain | ours | ratio | gap in logits |")
    print("|---" * 9 + "|")
    for name in members:
        gap = np.abs(sides[0][name, "logits"] - sides[1][name, "logits"]).max()
        row = [
            name,
            sides[1][name, "precision"],
            compared((name, "training")),
            compared((name, "scoring")),
            f"{gap:.0e}",
        ]
        print(f"| {' | '.join(row)} |")
    print(
        "\nAll rates are images a second. " + ", ".join(f"{name} {seconds:.2f} s" for name, seconds in commands.items())
    )


if __name__ == "__main__":
    main()
