"""How much of a scoring pass is spent in convolutions, and how fast it computes.

python benchmarks/convolutions.py MEMBER...
"""

import sys
import timeit
from functools import partial

import numpy as np
import torch

from pad_ensemble.imaging.views import Levels
from pad_ensemble.recipes.member import load_member_recipe
from pad_ensemble.training.classifiers import build_classifier, flops_per_view, scorer_of
from pad_ensemble.training.devices import resolve_device


def main(names: list[str]) -> None:
    cpu = resolve_device("cpu")
    print("| member | time in convolutions | GFLOP/s |\n|---|---|---|")
    for name in names:
        recipe = load_member_recipe(name).changed({"network.pretrained": False}, name)
        views = recipe.views
        member = build_classifier(recipe, {"label": 2} | recipe.network.heads, {"rgb": Levels(bits=8, white=255)})
        scorer = scorer_of(member, views, cpu)
        pixels = np.random.default_rng(0).integers(256, size=(scorer.views_per_pass, views.size, views.size, 3))
        one_pass = partial(scorer.run, pixels.astype(np.uint8))
        rate = flops_per_view(member, views) * len(pixels) / min(timeit.repeat(one_pass, number=1, repeat=8)) / 1e9
        with torch.profiler.profile() as profile:
            one_pass()
        times = {event.key: event.self_cpu_time_total for event in profile.key_averages()}
        share = sum(time for key, time in times.items() if "conv" in key) / sum(times.values())
        print(f"| {name} | {share:.0%} | {rate:.0f} |")


if __name__ == "__main__":
    main(sys.argv[1:])
