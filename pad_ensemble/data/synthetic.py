"""Synthetic faces for the demo and the tests. They are drawn from ellipses, and are nobody's face."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.random import Generator

from pad_ensemble.core.arrays import Floats
from pad_ensemble.imaging.faces import Pixels

# Attack types; "" is live.
KINDS = ("", "print", "", "replay")
SUBJECTS_BY_SPLIT = {"train": 16, "val": 8, "test": 8}
FILE_PREFIX = "synthetic-"
SIDES = (56, 100)


def write_synthetic_faces(folder: Path, frames: int = 24, seed: int = 0) -> Path:
    """Live, print and replay images with a manifest, whose path is returned. `frames` is the number per subject."""
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for subject, split, skin in _subjects(rng):
        for frame in range(frames):
            kind = KINDS[frame % len(KINDS)]
            name = _write(folder, f"{subject}-{frame:03}", synthetic_face(skin, kind, rng))
            rows.append([name, "attack" if kind else "live", subject, split, kind])
    return _write_manifest(folder, rows, ["path", "label", "subject", "split", "attack_type"])


def write_synthetic_modalities(folder: Path, frames: int = 24, seed: int = 0) -> Path:
    """RGB, 16-bit depth and IR, at three sizes. Each attack shows in just one of them, so none is enough alone."""
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for subject, split, skin in _subjects(rng):
        for frame in range(frames):
            cue = ("", "rgb", "", "depth", "", "ir")[frame % 6]
            modalities = {
                "rgb": synthetic_face(skin, "", rng) // np.array([2, 1, 1] if cue == "rgb" else 1, dtype=np.uint8),
                "depth": (rng.uniform(500, 800) - _dome(48, 0 if cue == "depth" else 150, rng)).astype(np.uint16),
                "ir": (rng.uniform(90, 130) + _dome(40, -60 if cue == "ir" else 60, rng)).astype(np.uint8),
            }
            names = [
                _write(folder, f"{subject}-{frame:03}-{modality}", pixels) for modality, pixels in modalities.items()
            ]
            rows.append([*names, "attack" if cue else "live", subject, split, cue and f"seen in {cue}"])
    return _write_manifest(folder, rows, ["path", "depth", "ir", "label", "subject", "split", "attack_type"])


def synthetic_face(skin: Floats, attack_type: str, rng: Generator) -> Pixels:
    """Attacks range from plain to faint, so that members make some errors and fusion has something to do."""
    side, strength = int(rng.integers(*SIDES)), rng.uniform(0.15, 1)
    down, across = np.mgrid[:side, :side, :1][:2]
    image = _portrait(2 * down / side - 1, 2 * across / side - 1, skin, rng)
    if attack_type == "print":
        # Paper loses the skin's texture and some contrast, and adds a halftone.
        cv2.GaussianBlur(image, (0, 0), 0.3 + 0.6 * strength, dst=image)
        image += strength * (0.2 * (0.6 - image) + 0.05 * np.cos(2.1 * down) * np.cos(2.1 * across))
    elif attack_type == "replay":
        # A screen beats against the sensor's grid, and is a little blue.
        angle = rng.uniform(0, np.pi)
        moire = np.sin(rng.uniform(0.8, 1.6) * (down * np.cos(angle) + across * np.sin(angle)))
        image += strength * (0.05 * moire + np.array([-0.02, 0, 0.04]))
    image = image * rng.uniform(0.75, 1.15) + rng.normal(0, rng.uniform(0.005, 0.02), image.shape)
    return (255 * image.clip(0, 1)).astype(np.uint8)


def _portrait(y: Floats, x: Floats, skin: Floats, rng: Generator) -> Floats:
    y, x = y + rng.uniform(-0.06, 0.06), x + rng.uniform(-0.06, 0.06)
    radius = (x / 0.78) ** 2 + (y / 0.98) ** 2
    lit = 0.65 + 0.35 * np.sqrt((1 - radius).clip(0)) + rng.uniform(-0.15, 0.15) * x + rng.normal(0, 0.03, x.shape)
    eyes = ((np.abs(x) - 0.3) / 0.13) ** 2 + ((y + 0.2) / 0.07) ** 2 < 1
    mouth = (x / 0.28) ** 2 + ((y - 0.5) / 0.06) ** 2 < 1
    face = skin * lit * np.where(eyes, 0.25, np.where(mouth, np.array([0.8, 0.45, 0.45]), 1))
    return np.where(radius < 1, face, rng.uniform(0.2, 0.7, 3) + 0.1 * y)


def _dome(side: int, height: float, rng: Generator) -> Floats:
    y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    return height * np.sqrt((1 - x**2 - y**2).clip(0)) + rng.normal(0, 3, (side, side))


def _subjects(rng: Generator) -> Iterator[tuple[str, str, Floats]]:
    """Each subject's name, split and skin colour."""
    splits = [split for split, count in SUBJECTS_BY_SPLIT.items() for _ in range(count)]
    for number, split in enumerate(splits):
        yield (
            f"{number:02}",
            split,
            rng.uniform(0.35, 0.9) * np.array([1, rng.uniform(0.7, 0.85), rng.uniform(0.55, 0.75)]),
        )


def _write(folder: Path, stem: str, pixels: Pixels) -> str:
    name = f"{FILE_PREFIX}{stem}.png"
    (folder / name).write_bytes(cv2.imencode(".png", pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes())
    return name


def _write_manifest(folder: Path, rows: list[list[str]], columns: list[str]) -> Path:
    pd.DataFrame(rows, columns=columns).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"
