"""Training batches. Batch number n depends only on the seed and on n, so a resumed run sees the same ones."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator

from pad_ensemble.datasets.store import PixelStore
from pad_ensemble.imaging.faces import Pixels
from pad_ensemble.metrics import Codes, Flags
from pad_ensemble.models.member import per_channel, to_images
from pad_ensemble.training.labels import MAP_PLANES, Labels
from pad_ensemble.views.augment import augmented
from pad_ensemble.views.batch import Batch, Target
from pad_ensemble.views.crops import training_view
from pad_ensemble.views.degrade import degraded
from pad_ensemble.views.settings import Augment, Levels, Views


class BalancedSampler:
    """Half live and half attack. Each class is gone through in a fresh order before any sample comes again."""

    def __init__(self, is_attack: Flags, seed: int) -> None:
        self.classes, self.seed = [np.flatnonzero(~is_attack), np.flatnonzero(is_attack)], seed
        self.shuffled = lru_cache(8)(self._shuffled)

    def rows(self, number: int, size: int) -> Codes:
        positions = np.arange(number * size, (number + 1) * size)
        rows = np.empty(size, dtype=np.int64)
        for label, members in enumerate(self.classes):
            slots = np.flatnonzero(positions % 2 == label)
            laps, places = np.divmod(positions[slots] // 2, len(members))
            for lap in set(laps.tolist()):
                rows[slots[laps == lap]] = self.shuffled(label, lap)[places[laps == lap]]
        return rows

    def _shuffled(self, label: int, lap: int) -> Codes:
        return np.random.default_rng([self.seed, 1 + label, lap]).permutation(self.classes[label])


class RawBatch(NamedTuple):
    rows: Codes
    pixels: Pixels
    rng: Generator


def map_planes(targets: Collection[str], labels: Labels) -> list[str]:
    """The stored maps that these targets are made from."""
    wanted = {labels.live_map_plane if name == "live_map" else name for name in targets}
    return [plane for plane in MAP_PLANES if plane in wanted & labels.available]


class Batches:
    def __init__(
        self,
        store: PixelStore,
        labels: Labels,
        targets: Collection[str],
        views: Views,
        augment: Augment,
        levels: Mapping[str, Levels],
        seed: int,
    ) -> None:
        self.store, self.labels, self.targets = store, labels, targets
        self.views, self.augment, self.levels, self.seed = views, augment, levels, seed
        self.planes = [*views.planes, *map_planes(targets, labels)]
        self.holds = {plane: store.holds(plane) for plane in self.planes}
        self.dtype = np.uint16 if any(levels[plane].bits == 16 for plane in self.planes) else np.uint8
        self.per_white = per_channel([levels[plane].white for plane in self.planes])
        self.sampler = BalancedSampler(labels.is_attack, seed)

    def __len__(self) -> int:
        return len(self.store)

    def gather(self, number: int, size: int) -> RawBatch:
        """The host's part: raw pixels from the store."""
        rows, rng = self.sampler.rows(number, size), np.random.default_rng([self.seed, 0, number])
        pixels = np.empty((size, self.views.size, self.views.size, 3 * len(self.planes)), dtype=self.dtype)
        for slot, row, (down, across, coin) in zip(pixels, rows.tolist(), rng.random((size, 3)).tolist(), strict=True):
            view = training_view(self.views, self.store.faces(row, self.planes), self.planes, down, across)
            slot[:] = view
            if self.augment.flip and coin < 0.5:
                cv2.flip(slot, 1, slot)
        if (self.augment.degrade_chance or self.augment.junk_chance) and "rgb" in self.planes:
            first = 3 * self.planes.index("rgb")
            for rgb, is_attack in zip(pixels[..., first : first + 3], self.labels.is_attack[rows], strict=True):
                rgb[:] = degraded(rgb.astype(np.uint8), is_attack, self.augment, rng)
        return RawBatch(rows, pixels, rng)

    def finish(self, raw: RawBatch, device: torch.device) -> Batch:
        """The device's part: floats, targets and augmentation."""
        pixels = torch.from_numpy(raw.pixels)
        pixels = pixels.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else pixels.to(device)
        self.per_white = self.per_white.to(device)
        planes, inputs = to_images(pixels, self.per_white), 3 * len(self.views.planes)
        batch = Batch(planes[:, :inputs], {})
        for name, (values, known) in self.labels.vectors(self.targets, raw.rows).items():
            batch.targets[name] = Target(batch.tensor(values), batch.tensor(known))
        maps = {name: planes[:, 3 * place : 3 * place + 3] for place, name in enumerate(self.planes)}
        batch.targets.update(self._map_targets(batch, maps, raw.rows))
        return augmented(batch, self.augment, self.views.planes, raw.rng)

    def _map_targets(self, batch: Batch, maps: Mapping[str, torch.Tensor], rows: Codes) -> dict[str, Target]:
        """An attack is flat and a live face reflects nothing, so those maps are zero whether given or not."""
        label = batch.targets["label"]
        live, attack = label.values[:, :, None, None].split(1, dim=1)
        is_attack, targets = self.labels.is_attack[rows], {}
        if "depth_map" in maps:
            known = batch.tensor(self.holds["depth_map"][rows] | is_attack)
            targets["depth_map"] = Target(maps["depth_map"][:, :1] * live, known)
        if "reflection_map" in maps:
            known = batch.tensor(self.holds["reflection_map"][rows] | ~is_attack)
            targets["reflection_map"] = Target(maps["reflection_map"] * attack, known)
        binary = Target(live.expand(-1, 1, self.views.size, self.views.size), label.known)
        targets["live_map"] = targets["depth_map"] if self.labels.live_map_plane and "depth_map" in targets else binary
        return {name: target for name, target in targets.items() if name in self.targets}
