"""Decisions on new images, from a workspace or a bundle that is loaded once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.progress import log, progress_bar
from pad_ensemble.data.boxes import require_boxes_to_fit
from pad_ensemble.data.listing import Listed, boxes_of, labelled_images, listed_images
from pad_ensemble.imaging.detection import Detector, Extent, box_cell, load_detector
from pad_ensemble.imaging.images import path_of
from pad_ensemble.imaging.videos import VideoFrame
from pad_ensemble.inference.bundle import is_bundle, read_bundle
from pad_ensemble.inference.decisions import Prediction, decide
from pad_ensemble.inference.inputs import Framing, Image, Loaded, as_list, load, main_picture
from pad_ensemble.inference.operating_point import OperatingPoint
from pad_ensemble.inference.refitting import Refitted, refitted
from pad_ensemble.metrics.arrays import require_both_classes
from pad_ensemble.stages.ensembles import torch_ensemble
from pad_ensemble.workspace import Workspace

# A table of path,x,y,w,h, or for each image its x, y, width and height (None where it has no face).
Boxes = str | Path | Sequence[Extent | None]
# Faces wait in memory until they are scored, up to either of these.
MOST_FACES, MOST_BYTES = 256, 256 << 20


class Predictor:
    """Loads once, from a `Workspace`, a workspace's folder or a bundle's. A bundle needs no torch.

    `operating_point` is `eer`, `apcer=RATE`, `bpcer=RATE` or `threshold=VALUE`. Where it or `cascade` is not given, a
    bundle's own setting holds. `detector` serves `detect=True`: a callable, or a name that `load_detector` knows.
    Threads may share a predictor.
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
        # The figures of the last `refit`.
        self.refitted: Refitted | None = None

    def predict(
        self,
        images: Image | Iterable[Image],
        *,
        cropped: bool = False,
        boxes: Boxes | None = None,
        detect: bool = False,
    ) -> list[Prediction]:
        """Exactly one result for each image, in order. Say what they are: `cropped`, `boxes` or `detect`.

        An image is a path, bytes, a binary file, a PIL image or an RGB array, or a mapping of modalities to those.
        """
        listed = [Listed(image) for image in as_list(images)]
        return self._predictions(listed, self._framings(listed, cropped, boxes, detect), self.cascade)

    def predict_files(
        self,
        sources: str | Path | Sequence[str | Path],
        *,
        cropped: bool = False,
        boxes: Boxes | None = None,
        detect: bool = False,
    ) -> list[Prediction]:
        """As `predict`, where a folder or a manifest stands for all the images in it."""
        sources = [sources] if isinstance(sources, str | Path) else list(sources)
        listed, folders = listed_images(sources), [Path(source) for source in sources if Path(source).is_dir()]
        return self._predictions(listed, self._framings(listed, cropped, boxes, detect, *folders), self.cascade)

    def refit(
        self, source: str | Path, *, cropped: bool = False, boxes: Boxes | None = None, detect: bool = False
    ) -> float:
        """Fit the threshold, at the same operating point, on a manifest or a folder that holds `live` and `attack`."""
        if self.operating_point.kind == "threshold":
            raise PadError(f"{self.operating_point} leaves nothing to refit. Use eer, apcer=RATE or bpcer=RATE.")
        listed, is_attack = labelled_images(Path(source))
        require_both_classes(is_attack, str(source))
        # The cascade's scores are only as exact as the old threshold needs.
        results = self._predictions(listed, self._framings(listed, cropped, boxes, detect, Path(source)), cascade=False)
        self.refitted = refitted(results, is_attack, self.operating_point, source)
        self.threshold = self.refitted.threshold
        log.warning(self.refitted)
        return self.threshold

    @cached_property
    def detector(self) -> Detector:
        return load_detector(self._detector_source or "yunet")

    def _framings(
        self, listed: Sequence[Listed], cropped: bool, boxes: Boxes | None, detect: bool, *folders: Path
    ) -> Sequence[Framing]:
        """As in `prepare`, a manifest's own boxes hold unless others are given, and the flags are for rows without."""
        ways = cropped + (boxes is not None) + detect
        if ways > 1 or (not ways and (not listed or any(each.box is None for each in listed))):
            raise PadError(
                "Say what the images are, with exactly one of --cropped (each is a face), --boxes FILE and --detect "
                "(whole frames); in Python, cropped=True, boxes=... or detect=True. A frame scored as a crop gets a "
                "confident wrong decision."
            )
        if isinstance(boxes, str | Path):
            return boxes_of([each.image for each in listed], Path(boxes), folders)
        if boxes is not None:
            if len(boxes) != len(listed):
                raise PadError(
                    f"There are {len(listed):,} images and {len(boxes):,} boxes. Give a box or None for each."
                )
            return ["" if box is None else box_cell(box) for box in boxes]
        wide = [member.name for member in self.ensemble.members if member.views.margin]
        if cropped and wide and not all(each.box for each in listed):
            raise PadError(
                f"Crops lack the margin around the face that {first_few(wide)} trained with. Give whole frames with "
                "--boxes or --detect, or fuse the other members."
            )
        return [each.box or (self.detector if detect else None if cropped else "") for each in listed]

    def _predictions(self, listed: Sequence[Listed], framings: Sequence[Framing], cascade: bool) -> list[Prediction]:
        loaded = (
            load(each.image, framing, self.ensemble.needs) for each, framing in zip(listed, framings, strict=True)
        )
        results: list[Prediction] = []
        sizes: list[tuple[int, int]] = []
        with progress_bar("predict", len(listed), "image") as bar:
            for batch in _batches(loaded):
                results += decide(batch, self.ensemble, self.threshold, cascade)
                sizes += [image.height_and_width for image in batch]
                bar.update(len(batch))
        require_boxes_to_fit([each if isinstance(each, str) else "" for each in framings], np.array(sizes), "The boxes")
        return [_named(result, each.image) for result, each in zip(results, listed, strict=True)]


def _named(result: Prediction, image: Image) -> Prediction:
    picture = main_picture(image)
    return replace(result, path=path_of(picture), frame=picture.number if isinstance(picture, VideoFrame) else None)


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
        size += sum(modality.pixels.nbytes for face in each.faces for modality in face.modalities.values())
        if len(batch) == MOST_FACES or size >= MOST_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
