"""Synthetic RGB, 16-bit depth and IR at three sizes. Each attack shows in just one of them, so none is enough alone."""

import cv2
import numpy as np
import pandas as pd

from pad_ensemble.data.synthetic import synthetic_face, synthetic_subjects

CUES = ("", "rgb", "", "depth", "", "ir")


def write_modalities(folder):
    rng, rows = np.random.default_rng(0), []
    for subject, split, skin in synthetic_subjects(rng):
        for frame, cue in enumerate(CUES):
            rgb = synthetic_face(skin, "", rng) // np.array([2, 1, 1] if cue == "rgb" else 1, dtype=np.uint8)
            depth = (rng.uniform(500, 800) - dome(48, 0 if cue == "depth" else 150, rng)).astype(np.uint16)
            ir = (rng.uniform(90, 130) + dome(40, -60 if cue == "ir" else 60, rng)).astype(np.uint8)
            names = [f"{subject}-{frame}-{modality}.png" for modality in ("rgb", "depth", "ir")]
            for name, pixels in zip(names, (rgb[..., ::-1], depth, ir), strict=True):
                cv2.imwrite(str(folder / name), pixels)
            rows.append([*names, "attack" if cue else "live", subject, split, cue and f"seen in {cue}"])
    table = pd.DataFrame(rows, columns=["path", "depth", "ir", "label", "subject", "split", "attack_type"])
    table.to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def dome(side, height, rng):
    y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    return height * np.sqrt((1 - x**2 - y**2).clip(0)) + rng.normal(0, 3, (side, side))
