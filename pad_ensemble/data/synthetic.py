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
    for subject, split, skin in synthetic_subjects(rng):
        for frame in range(frames):
            kind = KINDS[frame % len(KINDS)]
            name, rgb = f"{FILE_PREFIX}{subject}-{frame:03}.png", synthetic_face(skin, kind, rng)
            (folder / name).write_bytes(cv2.imencode(".png", rgb[..., ::-1])[1].tobytes())
            rows.append([name, "attack" if kind else "live", subject, split, kind])
    manifest = folder / "manifest.csv"
    pd.DataFrame(rows, columns=["path", "label", "subject", "split", "attack_type"]).to_csv(manifest, index=False)
    return manifest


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


def synthetic_subjects(rng: Generator) -> Iterator[tuple[str, str, Floats]]:
    """Each subject's name, split and skin colour."""
    splits = [split for split, count in SUBJECTS_BY_SPLIT.items() for _ in range(count)]
    for number, split in enumerate(splits):
        yield (
            f"{number:02}",
            split,
            rng.uniform(0.35, 0.9) * np.array([1, rng.uniform(0.7, 0.85), rng.uniform(0.55, 0.75)]),
        )
