"""Decisions on new images, from a workspace or a bundle that is loaded once."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from pad_ensemble.deploy.bundle import is_bundle, read_bundle
from pad_ensemble.deploy.detection import Detector, Extent, box_cell, load_detector
from pad_ensemble.deploy.inputs import FacesInMemory, Framing, Image, Loaded, as_list, load, name_of
from pad_ensemble.deploy.listing import boxes_of, labelled_images, listed_images
from pad_ensemble.deploy.operating_point import OperatingPoint
from pad_ensemble.errors import PadError, first_few
from pad_ensemble.metrics import Flags, Floats
from pad_ensemble.metrics.arrays import require_both_classes
from pad_ensemble.pipelines.ensembles import torch_ensemble
from pad_ensemble.progress import log, progress_bar
from pad_ensemble.workspace import Workspace

Decision = Literal["live", "attack", "uncertain", "no face", "unreadable"]
# A table of path,x,y,w,h, or for each image its x, y, width and height (None where it has no face).
Boxes = str | Path | Sequence[Extent | None]
# Faces wait in memory until they are scored, up to either of these.
MOST_FACES, MOST_BYTES = 256, 256 << 20


@dataclass(frozen=True)
class Prediction:
    # None for an array.
    path: str | None
    decision: Decision
    # None where there is no face or the image is unreadable.
    p_attack: float | None
    threshold: float
    # The face that was scored, as x, y, width and height. None for a crop.
    box: tuple[int, int, int, int] | None = None
    # The p_attack of each member that ran.
    members: dict[str, float] = field(default_factory=dict)
    problem: str | None = None


class Predictor:
    """Loads once, from a `Workspace`, a workspace's folder or a bundle's. A bundle needs no torch.

    `operating_point` is `eer`, `apcer=RATE`, `bpcer=RATE` or `threshold=VALUE`. Where it or `cascade` is not given, a
    bundle's own setting holds. `detector` serves `detect=True`: a callable, or a name that `load_detector` knows.
    """

    def __init__(
        self,
        source: Workspace | str | Path,
        *,
        operating_point: str | None = None,
        cascade: bool | None = None,
        detector: Detector | str | Path | None = None,
        fusion: str | None = None,
        device: str | None = None,
    ) -> None:
        point = OperatingPoint.parse(operating_point) if operating_point else None
        if isinstance(source, Workspace) or not is_bundle(Path(source)):
            self.ensemble = torch_ensemble(_opened(source), fusion, device)
            self.operating_point, self.cascade = point or OperatingPoint(), bool(cascade)
            self.threshold = self.ensemble.threshold_at(self.operating_point)
        elif fusion or device not in (None, "auto", "cpu"):
            raise PadError(
                f"The bundle {source} holds one fusion and runs on the CPU. Leave out --fusion and --device."
            )
        else:
            bundle, self.ensemble = read_bundle(Path(source))
            self.operating_point = point or bundle.operating_point
            self.cascade = bundle.cascade if cascade is None else cascade
            self.threshold = self.ensemble.threshold_at(point) if point else bundle.threshold
        self._detector_source = detector

    def predict(
        self,
        images: Image | Iterable[Image],
        *,
        cropped: bool = False,
        boxes: Boxes | None = None,
        detect: bool = False,
    ) -> list[Prediction]:
        """One result for each path or RGB array, in order. Say what they are: `cropped`, `boxes` or `detect`."""
        listed = as_list(images)
        return self._predictions(listed, self._framings(listed, cropped, boxes, detect), self.cascade)

    def predict_files(
        self, sources: Sequence[str | Path], *, cropped: bool = False, boxes: Boxes | None = None, detect: bool = False
    ) -> list[Prediction]:
        """As `predict`, where a folder or a manifest stands for all the images in it."""
        images, folders = listed_images(sources), [Path(source) for source in sources if Path(source).is_dir()]
        return self._predictions(images, self._framings(images, cropped, boxes, detect, *folders), self.cascade)

    def refit(
        self, source: str | Path, *, cropped: bool = False, boxes: Boxes | None = None, detect: bool = False
    ) -> float:
        """Fit the threshold, at the same operating point, on a manifest or a folder that holds `live` and `attack`."""
        if self.operating_point.kind == "threshold":
            raise PadError(f"{self.operating_point} leaves nothing to refit. Use eer, apcer=RATE or bpcer=RATE.")
        images, is_attack = labelled_images(Path(source))
        require_both_classes(is_attack, str(source))
        # The cascade's scores are only as exact as the old threshold needs.
        results = self._predictions(images, self._framings(images, cropped, boxes, detect, Path(source)), False)
        if unscored := [f"{result.path} ({result.decision})" for result in results if result.p_attack is None]:
            log.warning(f"Left out of the refit: {first_few(unscored)}.")
        scores = np.array([result.p_attack for result in results], dtype=float)
        scores, is_attack = scores[~np.isnan(scores)], is_attack[~np.isnan(scores)]
        require_both_classes(is_attack, f"What could be scored of {source}")
        self.threshold = self.operating_point.threshold(scores, is_attack)
        log.info(
            f"Refitted on {np.sum(~is_attack):,} live and {np.sum(is_attack):,} attack images. "
            f"To use it again: --operating-point threshold={self.threshold}"
        )
        return self.threshold

    @cached_property
    def detector(self) -> Detector:
        return load_detector(self._detector_source or "yunet")

    def _framings(
        self, images: Sequence[Image], cropped: bool, boxes: Boxes | None, detect: bool, *folders: Path
    ) -> Sequence[Framing]:
        _require_one_framing(cropped, boxes, detect)
        if cropped and (wide := [member.name for member in self.ensemble.members if member.views.margin]):
            raise PadError(
                f"Crops lack the margin around the face that {first_few(wide)} trained with. Give whole frames with "
                "--boxes or --detect, or fuse the other members."
            )
        if boxes is None:
            return [self.detector if detect else None] * len(images)
        if isinstance(boxes, str | Path):
            return boxes_of(images, Path(boxes), folders)
        if len(boxes) != len(images):
            raise PadError(f"There are {len(images):,} images and {len(boxes):,} boxes. Give a box or None for each.")
        return ["" if box is None else box_cell(box) for box in boxes]

    def _predictions(self, images: Sequence[Image], framings: Sequence[Framing], cascade: bool) -> list[Prediction]:
        loaded = (load(image, framing, self.ensemble.needs) for image, framing in zip(images, framings, strict=True))
        results: list[Prediction] = []
        with progress_bar("predict", len(images), "image") as bar:
            for batch in _batches(loaded):
                results += self._judged(batch, cascade)
                bar.update(len(batch))
        return [replace(result, path=name_of(image)) for result, image in zip(results, images, strict=True)]

    def _judged(self, batch: Sequence[Loaded], cascade: bool) -> list[Prediction]:
        results = [
            Prediction(None, "unreadable" if each.problem else "no face", None, self.threshold, problem=each.problem)
            for each in batch
        ]
        rows = [row for row, each in enumerate(batch) if each.faces]
        source, names = FacesInMemory([each.faces for each in batch]), self.ensemble.fusion.members
        fused, scores = self.ensemble.score(source, np.array(rows, dtype=np.int64), self.threshold if cascade else None)
        for row, p_attack, is_hard, own in zip(rows, fused.tolist(), self._hard(scores), scores.tolist(), strict=True):
            box = batch[row].box
            results[row] = Prediction(
                path=None,
                decision="uncertain" if is_hard else "attack" if p_attack >= self.threshold else "live",
                p_attack=p_attack,
                threshold=self.threshold,
                box=box and (box.left, box.top, box.right - box.left, box.bottom - box.top),
                members={name: score for name, score in zip(names, own, strict=True) if not math.isnan(score)},
            )
        return results

    def _hard(self, scores: Floats) -> Flags:
        """A sample leaves the cascade early only once it cannot be a hard case."""
        fusion, complete = self.ensemble.fusion, ~np.isnan(scores).any(axis=1)
        is_hard = np.zeros(len(scores), dtype=bool)
        is_hard[complete] = fusion.may_be_hard(fusion.members, scores[complete])
        return is_hard


def _require_one_framing(cropped: bool, boxes: Boxes | None, detect: bool) -> None:
    if cropped + (boxes is not None) + detect != 1:
        raise PadError(
            "Say what the images are, with exactly one of --cropped (each is a face), --boxes FILE and --detect (whole "
            "frames); in Python, cropped=True, boxes=... or detect=True. A frame scored as a crop gets a confident "
            "wrong decision."
        )


def _opened(source: Workspace | str | Path) -> Workspace:
    if isinstance(source, Workspace):
        return source
    workspace = Workspace(source)
    if not workspace.splits.dataset().splits:
        raise PadError(f"{source} is neither a bundle nor a workspace. Make a bundle with: pad-ensemble export")
    return workspace


def _batches(loaded: Iterable[Loaded]) -> Iterator[list[Loaded]]:
    batch, size = [], 0
    for each in loaded:
        batch.append(each)
        size += sum(face.pixels.nbytes for face in each.faces.values())
        if len(batch) == MOST_FACES or size >= MOST_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
