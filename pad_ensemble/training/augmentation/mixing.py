"""Augmentations that mix two samples (Summers and Dinneen, "Improved Mixed-Example Data Augmentation").

Each rule gives every pixel the share that the sample keeps, the rest coming from a partner. The mean of those shares
is the sample's share of the label, so labels are true to area by construction.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from pad_ensemble.core.arrays import Codes, Flags, Floats
from pad_ensemble.nn.batch import Batch, Target
from pad_ensemble.recipes.member import Mix


class Blend(NamedTuple):
    """The kept share is `rows @ columns` (samples x size x 2 and samples x 2 x size), so little goes to the device."""

    rows: NDArray[np.generic]
    columns: NDArray[np.generic]
    # How far down and across the partner is read from: 2 x samples.
    offsets: Codes | None = None


def vh_mixup(count: int, size: int, rng: Generator) -> Blend:
    share, everywhere = rng.random((count, 1)), np.ones((count, size))
    above, left = (_span(np.zeros(count), cut, size) for cut in rng.integers(size, size=(2, count)))
    return _sum_of((share * above, everywhere), (everywhere, (1 - share) * left))


def mixed_concat(count: int, size: int, rng: Generator) -> Blend:
    above, left = (_span(np.zeros(count), cut, size) for cut in rng.integers(size, size=(2, count)))
    return _sum_of((above, left), (~above, ~left))


def random_square(count: int, size: int, rng: Generator) -> Blend:
    return _pasted(*square_bounds(count, size, rng), size, rng)


def random_interval(count: int, size: int, rng: Generator) -> Blend:
    start = rng.integers(size, size=count)
    strip_axis = np.arange(2)[:, None] == rng.integers(2, size=count)
    return _pasted(np.where(strip_axis, start, 0), np.where(strip_axis, rng.integers(start, size), size), size, rng)


RULES: dict[Mix, Callable[[int, int, Generator], Blend]] = {
    "vh-mixup": vh_mixup,
    "mixed-concat": mixed_concat,
    "random-square": random_square,
    "random-interval": random_interval,
}


def mixed(batch: Batch, rule: Mix, chance: float, rng: Generator) -> Batch:
    count, _, size, _ = batch.images.shape
    blend, partners = RULES[rule](count, size, rng), rng.permutation(count)
    chosen = batch.tensor(rng.random(count) < chance).view(-1, 1, 1, 1)
    given = chosen * (1 - batch.tensor(blend.rows) @ batch.tensor(blend.columns)).unsqueeze(1)
    partner, given_share = batch.tensor(partners, torch.long), given.mean(dim=(2, 3))
    offsets = None if blend.offsets is None else batch.tensor(blend.offsets, torch.long)

    def blended(modalities: Tensor) -> Tensor:
        other = modalities[partner] if offsets is None else _shifted(modalities, partner, offsets)
        return torch.lerp(modalities, other, given)

    targets = {
        name: Target(
            blended(target.values) if target.is_map else torch.lerp(target.values, target.values[partner], given_share),
            target.known * torch.where(given_share[:, 0] > 0, target.known[partner], 1),
        )
        for name, target in batch.targets.items()
    }
    return Batch(blended(batch.images), targets)


def cut_out(batch: Batch, chance: float, rng: Generator) -> Batch:
    """A grey square on some images (DeVries and Taylor). What is hidden has not changed, so the targets stay."""
    count, _, size, _ = batch.images.shape
    rows, columns = (_span(start, stop, size) for start, stop in zip(*square_bounds(count, size, rng), strict=True))
    rows &= rng.random((count, 1)) < chance
    hidden = batch.tensor(rows).view(count, 1, size, 1) * batch.tensor(columns).view(count, 1, 1, size)
    return Batch(torch.lerp(batch.images, batch.images.new_full((), 0.5), hidden), batch.targets)


def square_bounds(count: int, size: int, rng: Generator) -> tuple[Codes, Codes]:
    """Where squares of half the side start and stop, down and across, clipped to the image."""
    centres = rng.integers(size, size=(2, count))
    return (centres - size // 4).clip(0, size), (centres + size // 4).clip(0, size)


def _pasted(starts: Codes, stops: Codes, size: int, rng: Generator) -> Blend:
    """A rectangle filled from an independent place in the partner."""
    rows, columns = (_span(start, stop, size) for start, stop in zip(starts, stops, strict=True))
    sources = rng.integers(size - (stops - starts) + 1)
    return _sum_of((~rows, np.ones_like(columns)), (rows, ~columns))._replace(offsets=sources - starts)


def _span(starts: Codes | Floats, stops: Codes, size: int) -> Flags:
    return (starts[:, None] <= np.arange(size)) & (np.arange(size) < stops[:, None])


def _sum_of(*terms: tuple[Floats | Flags, Floats | Flags]) -> Blend:
    return Blend(np.stack([rows for rows, _ in terms], axis=2), np.stack([columns for _, columns in terms], axis=1))


def _shifted(modalities: Tensor, partner: Tensor, offsets: Tensor) -> Tensor:
    count, channels, size, _ = modalities.shape
    rows, columns = (offsets[:, :, None] + torch.arange(size, device=modalities.device)) % size
    sources = (partner[:, None, None] * size + rows[:, :, None]) * size + columns[:, None, :]
    pixels = modalities.permute(0, 2, 3, 1).reshape(-1, channels).index_select(0, sources.flatten())
    return pixels.view(count, size, size, channels).permute(0, 3, 1, 2)
