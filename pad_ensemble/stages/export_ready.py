"""`export_ready`: the check that needs no training, as a bundle or a single graph."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from pad_ensemble.exporting.single_check import SingleGraph, require_somewhere_to_write, write_single
from pad_ensemble.imaging.faces import Box, Face
from pad_ensemble.inference.bundle import bundle_record, graphs_of
from pad_ensemble.members.ready import ready_bundle
from pad_ensemble.stages.predict import Predictor

SYNTHETIC_FRAMES = 40


@dataclass(frozen=True)
class ExportedReady:
    folder: Path | None
    # Each member, with its licence.
    members: list[str]
    threshold: float
    single: SingleGraph | None


def export_ready(
    out: str | Path | None = None,
    *,
    single: str | Path | None = None,
    non_commercial: bool = False,
    operating_point: str | None = None,
) -> ExportedReady:
    """A bundle holds the detector too, so it runs with no network. `operating_point` can only be threshold=VALUE."""
    folder = None if out is None else Path(out)
    file, written = require_somewhere_to_write(folder, single), None
    source = ready_bundle(non_commercial)
    predictor = Predictor(source, operating_point=operating_point)
    if file:
        graphs = graphs_of(source, bundle_record(source))
        written = write_single(
            file, predictor.ensemble, graphs, predictor.cutoff, _synthetic_faces(), "synthetic frames"
        )
    if folder:
        predictor.save(folder)
    return ExportedReady(folder, predictor.ensemble.fusion.describe(), predictor.threshold, written)


def _synthetic_faces() -> Iterator[Face]:
    """Blotches with a box somewhere on them, since there is no data set to check on."""
    rng = np.random.default_rng(0)
    for _ in range(SYNTHETIC_FRAMES):
        width, height = rng.integers(200, 800, 2).tolist()
        blotches = cv2.resize(rng.integers(40, 220, (24, 24, 3), dtype=np.uint8), (width, height))
        left, top, across, down = rng.integers([0, 0, 60, 60], [width - 100, height - 100, 200, 200]).tolist()
        frame = blotches + rng.integers(6, size=blotches.shape, dtype=np.uint8)
        yield Face(frame, Box(left, top, left + across, top + down).clipped(height, width))
