"""Training batches. Batch number n depends only on the seed and on n, so a resumed run sees the same ones."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator

from pad_ensemble.core.arrays import Codes, Flags
from pad_ensemble.core.errors import PadError
from pad_ensemble.data.store import Store
from pad_ensemble.imaging.crops import training_view
from pad_ensemble.imaging.faces import Pixels
from pad_ensemble.imaging.views import Levels, Views
from pad_ensemble.nn.batch import Batch, Target
from pad_ensemble.nn.classifier import per_channel, to_images
from pad_ensemble.recipes.member import Augment
from pad_ensemble.training.augmentation.degrading import way_to_spoil
from pad_ensemble.training.augmentation.on_device import augmented
from pad_ensemble.training.augmentation.simulating import simulated
from pad_ensemble.training.augmentation.transforms import Transforms
from pad_ensemble.training.labels import MAP_MODALITIES, Labels
from pad_ensemble.training.patch_buffer import PatchBuffer, patches_per_decode
from pad_ensemble.training.sampling import BalancedSampler


class RawBatch(NamedTuple):
    rows: Codes
    pixels: Pixels
    rng: Generator
    # The live samples that have been made into attacks.
    simulated: Flags


def map_modalities(targets: Collection[str], labels: Labels) -> list[str]:
    """The stored maps that these targets are made from."""
    wanted = {labels.live_map_modality if name == "live_map" else name for name in targets}
    return [modality for modality in MAP_MODALITIES if modality in wanted & labels.available]


class Batches:
    def __init__(
        self,
        store: Store,
        labels: Labels,
        targets: Collection[str],
        views: Views,
        augment: Augment,
        levels: Mapping[str, Levels],
        sampler: BalancedSampler,
    ) -> None:
        self.store, self.labels, self.targets = store, labels, targets
        self.views, self.augment, self.levels, self.sampler = views, augment, levels, sampler
        self.modalities = [*views.planes, *map_modalities(targets, labels)]
        self.holds = {modality: store.holds(modality) for modality in self.modalities}
        self.dtype = np.uint16 if any(levels[modality].bits == 16 for modality in self.modalities) else np.uint8
        self.per_white = per_channel([levels[modality].white for modality in self.modalities])
        self.transforms = Transforms(augment.transforms)
        self._buffer: PatchBuffer | None = None
        if (augment.transforms or any(augment.simulate.values())) and "rgb" not in views.planes:
            raise PadError("augment.transforms and augment.simulate change colour images, and views.planes has none.")

    def __len__(self) -> int:
        return len(self.store)

    def spare_decoding(self, epochs: float) -> None:
        """For a run of this length: where images are decoded on the fly, each decode gives several patches."""
        if self.views.kind == "patch" and self.store.decodes_on_the_fly and (patches := patches_per_decode(epochs)) > 1:
            self._buffer = PatchBuffer(
                self.store, self.sampler, self.views, self.modalities, self.dtype, patches, self.augment.flip
            )

    def gather(self, number: int, size: int) -> RawBatch:
        """The host's part: raw pixels from the store."""
        rng = np.random.default_rng([self.sampler.seed, 0, number])
        rows, pixels = self._buffer.batch(number, size) if self._buffer else self._views(number, size, rng)
        is_simulated = np.zeros(size, dtype=bool)
        if "rgb" in self.modalities:
            first = 3 * self.modalities.index("rgb")
            rgb, is_attack = pixels[..., first : first + 3], self.labels.is_attack[rows]
            if any(self.augment.simulate.values()):
                is_simulated = self._simulate_attacks(rgb, is_attack, rng)
            self._augment_on_host(rgb, is_attack | is_simulated, rng)
        return RawBatch(rows, pixels, rng, is_simulated)

    def finish(self, raw: RawBatch, device: torch.device) -> Batch:
        """The device's part: floats, targets and augmentation."""
        pixels = torch.from_numpy(raw.pixels)
        pixels = pixels.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else pixels.to(device)
        self.per_white = self.per_white.to(device)
        modalities, inputs = to_images(pixels, self.per_white), 3 * len(self.views.planes)
        batch = Batch(modalities[:, :inputs], {})
        for name, (values, known) in self.labels.vectors(self.targets, raw.rows, raw.simulated).items():
            batch.targets[name] = Target(batch.tensor(values), batch.tensor(known))
        maps = {name: modalities[:, 3 * place : 3 * place + 3] for place, name in enumerate(self.modalities)}
        batch.targets.update(self._map_targets(batch, maps, raw))
        return augmented(batch, self.augment, self.views.planes, raw.rng)

    def _views(self, number: int, size: int, rng: Generator) -> tuple[Codes, Pixels]:
        rows = self.sampler.rows(number, size)
        pixels = np.empty((size, self.views.size, self.views.size, 3 * len(self.modalities)), dtype=self.dtype)
        for slot, row, (down, across, coin) in zip(pixels, rows.tolist(), rng.random((size, 3)).tolist(), strict=True):
            slot[:] = training_view(self.views, self.store.faces(row, self.modalities), self.modalities, down, across)
            if self.augment.flip and coin < 0.5:
                cv2.flip(slot, 1, slot)
        return rows, pixels

    def _simulate_attacks(self, rgb: Pixels, is_attack: Flags, rng: Generator) -> Flags:
        kinds, shares = zip(*sorted(self.augment.simulate.items()), strict=True)
        drawn = np.searchsorted(np.cumsum(shares), rng.random(len(rgb)), side="right")
        chosen = ~is_attack & (drawn < len(kinds))
        for slot in np.flatnonzero(chosen):
            rgb[slot] = simulated(kinds[drawn[slot]], rgb[slot].astype(np.uint8), rng)
        return chosen

    def _augment_on_host(self, rgb: Pixels, is_attack: Flags, rng: Generator) -> None:
        if self.augment.degrade_chance or self.augment.junk_chance:
            for view, of_attack in zip(rgb, is_attack.tolist(), strict=True):
                if spoil := way_to_spoil(of_attack, self.augment, rng):
                    view[:] = spoil(view.astype(np.uint8), rng)
        if self.augment.transforms:
            self.transforms.apply_to(rgb, rng)

    def _map_targets(self, batch: Batch, maps: Mapping[str, torch.Tensor], raw: RawBatch) -> dict[str, Target]:
        """An attack is flat and a live face reflects nothing, so those maps are zero whether given or not."""
        label = batch.targets["label"]
        live, attack = label.values[:, :, None, None].split(1, dim=1)
        rows, targets = raw.rows, {}
        is_attack = self.labels.is_attack[rows] | raw.simulated
        if "depth_map" in maps:
            known = batch.tensor(self.holds["depth_map"][rows] | is_attack)
            targets["depth_map"] = Target(maps["depth_map"][:, :1] * live, known)
        if "reflection_map" in maps:
            known = batch.tensor((self.holds["reflection_map"][rows] & ~raw.simulated) | ~is_attack)
            targets["reflection_map"] = Target(maps["reflection_map"] * attack, known)
        binary = Target(live.expand(-1, 1, self.views.size, self.views.size), label.known)
        targets["live_map"] = (
            targets["depth_map"] if self.labels.live_map_modality and "depth_map" in targets else binary
        )
        return {name: target for name, target in targets.items() if name in self.targets}
