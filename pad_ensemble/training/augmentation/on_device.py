"""Augmenting a whole batch at once, on its device."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from pad_ensemble.nn.batch import Batch
from pad_ensemble.recipes.member import Augment
from pad_ensemble.training.augmentation.mixing import cut_out, mixed

LUMA = np.array([0.299, 0.587, 0.114])
BLUR_SIGMAS = (0.3, 1.3)


def augmented(batch: Batch, settings: Augment, modalities: Sequence[str], rng: Generator) -> Batch:
    """Flips are not made here: they cost nothing while the batch is gathered."""
    if settings.rotate_degrees or settings.zoom or settings.shift:
        batch = _warped(batch, settings, rng)
    if "rgb" in modalities:
        # Depth and IR values are measurements, so only the colour modality changes colour.
        parts = list(batch.images.split(3, dim=1))
        place = modalities.index("rgb")
        parts[place] = _degraded(_recoloured(parts[place], batch, settings, rng), batch, settings, rng)
        batch = batch._replace(images=torch.cat(parts, dim=1) if len(parts) > 1 else parts[0])
    if settings.mix:
        batch = mixed(batch, settings.mix[rng.integers(len(settings.mix))], settings.mix_chance, rng)
    return cut_out(batch, settings.cutout_chance, rng) if settings.cutout_chance else batch


def _warped(batch: Batch, settings: Augment, rng: Generator) -> Batch:
    angle, zoom, across, down = rng.uniform(-1, 1, size=(4, len(batch.images)))
    angle, scale = np.radians(angle * settings.rotate_degrees), 1 + zoom * settings.zoom
    cos, sin = scale * np.cos(angle), scale * np.sin(angle)
    matrices = np.array([[cos, -sin, 2 * across * settings.shift], [sin, cos, 2 * down * settings.shift]])
    grid = functional.affine_grid(batch.tensor(matrices.transpose(2, 0, 1)), list(batch.images.shape), False)
    return batch.moved(lambda modalities: functional.grid_sample(modalities, grid, "bilinear", "reflection", False))


def _recoloured(rgb: Tensor, batch: Batch, settings: Augment, rng: Generator) -> Tensor:
    def factors(strength: float, each: int = 1) -> np.ndarray:
        return np.exp(strength * rng.uniform(-1, 1, size=(len(rgb), 1, each)))

    if settings.brightness or settings.contrast or settings.saturation or settings.colour_cast:
        # All four are linear in the pixel, so they make one 3x3 matrix and an offset per image.
        saturation, contrast = factors(settings.saturation), batch.tensor(factors(settings.contrast))
        gains = factors(settings.brightness) * factors(settings.colour_cast, each=3)
        matrix = batch.tensor((saturation * np.eye(3) + (1 - saturation) * LUMA[:, None]) * gains)
        pixels = rgb.permute(0, 2, 3, 1).flatten(1, 2)
        offset = (1 - contrast) * pixels.mean(dim=(1, 2), keepdim=True) * batch.tensor(gains)
        pixels = torch.baddbmm(offset, pixels, contrast * matrix).clamp_(0, 1)
        rgb = pixels.unflatten(1, rgb.shape[2:]).permute(0, 3, 1, 2)
    if settings.gamma:
        rgb = rgb.pow(batch.tensor(factors(settings.gamma))[..., None])
    return rgb


def _degraded(rgb: Tensor, batch: Batch, settings: Augment, rng: Generator) -> Tensor:
    count = len(rgb)
    if settings.blur_chance:
        sigmas = np.where(rng.random(count) < settings.blur_chance, rng.uniform(*BLUR_SIGMAS, count), 1e-3)
        taps = np.exp(-0.5 * (np.arange(-2, 3) / sigmas[:, None]) ** 2)
        taps /= taps.sum(axis=1, keepdims=True)
        kernels = batch.tensor((taps[:, None, :, None] * taps[:, None, None, :]).repeat(3, axis=0))
        padded = functional.pad(rgb.flatten(0, 1)[None], [2] * 4, mode="reflect")
        rgb = functional.conv2d(padded, kernels, groups=3 * count).view(rgb.shape)
    if settings.noise:
        rgb = torch.addcmul(rgb, torch.randn_like(rgb), batch.tensor(rng.uniform(0, settings.noise, (count, 1, 1, 1))))
    return rgb
