"""Where scoring spends its time, and how near it comes to the fastest that this CPU convolves in fp32.

python benchmarks/convolutions.py MEMBER...
"""

import sys
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from pad_ensemble.recipes.member import load_member_recipe
from pad_ensemble.training.devices import resolve_device
from pad_ensemble.training.members import build_member, flops_per_view, scorer_of
from pad_ensemble.views.settings import Levels


def gflops(work: Callable[[], object], flops: float) -> float:
    return flops / min(timeit.repeat(work, number=1, repeat=8)) / 1e9


def peak() -> float:
    """A large 3 x 3 layer, the shape that suits the hardware best."""
    images, weights = torch.randn(8, 128, 64, 64).to(memory_format=torch.channels_last), torch.randn(128, 128, 3, 3)
    return gflops(partial(functional.conv2d, images, weights, padding=1), 2 * weights.numel() * 8 * 64 * 64)


def main(names: list[str]) -> None:
    cpu = resolve_device("cpu")
    print(f"Peak: {peak():.0f} GFLOP/s\n\n| member | time in convolutions | GFLOP/s |\n|---|---|---|")
    for name in names:
        recipe = load_member_recipe(name).changed({"network.pretrained": False}, name)
        views = recipe.views
        member = build_member(recipe, {"label": 2} | recipe.network.heads, {"rgb": Levels(bits=8, white=255)})
        scorer = scorer_of(member, views, cpu)
        pixels = np.random.default_rng(0).integers(256, size=(scorer.views_per_pass, views.size, views.size, 3))
        one_pass = partial(scorer.run, pixels.astype(np.uint8))
        rate = gflops(one_pass, flops_per_view(member, views) * len(pixels))
        with torch.profiler.profile() as profile:
            one_pass()
        times = {event.key: event.self_cpu_time_total for event in profile.key_averages()}
        share = sum(time for key, time in times.items() if "conv" in key) / sum(times.values())
        print(f"| {name} | {share:.0%} | {rate:.0f} |")


if __name__ == "__main__":
    main(sys.argv[1:])
