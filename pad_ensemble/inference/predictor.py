"""Decisions on images, from an ensemble that is loaded once. `pad_ensemble.Predictor` adds workspaces and tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.progress import progress_bar
from pad_ensemble.core.wording import option, switch
from pad_ensemble.imaging.boxes import require_boxes_to_fit
from pad_ensemble.imaging.detection import Detector, load_detector
from pad_ensemble.imaging.images import path_of
from pad_ensemble.imaging.videos import VideoFrame
from pad_ensemble.inference.decisions import Prediction, decide
from pad_ensemble.inference.ensemble import Ensemble
from pad_ensemble.inference.inputs import Framing, Image, Loaded, load, main_picture

# Faces wait in memory until they are scored, up to either of these.
MOST_FACES, MOST_BYTES = 256, 256 << 20


class ImagePredictor:
    """Threads may share one."""

    def __init__(
        self, ensemble: Ensemble, threshold: float, cascade: bool = False, detector: Detector | str | Path | None = None
    ) -> None:
        self.ensemble, self.threshold, self.cascade, self._detector_source = ensemble, threshold, cascade, detector

    @cached_property
    def detector(self) -> Detector:
        return load_detector(self._detector_source or "yunet")

    def judge(self, images: Sequence[Image], framings: Sequence[Framing], cascade: bool) -> list[Prediction]:
        """Exactly one result for each image, in order."""
        loaded = (load(image, framing, self.ensemble.needs) for image, framing in zip(images, framings, strict=True))
        results: list[Prediction] = []
        sizes: list[tuple[int, int]] = []
        with progress_bar("predict", len(images), "image") as bar:
            for batch in _batches(loaded):
                results += decide(batch, self.ensemble, self.threshold, cascade)
                sizes += [image.height_and_width for image in batch]
                bar.update(len(batch))
        given = [framing[0] if framing and not callable(framing) else None for framing in framings]
        require_boxes_to_fit(given, np.array(sizes), "The boxes")
        return [_named(result, image) for result, image in zip(results, images, strict=True)]

    def require_no_margin(self) -> None:
        """For images that are face crops."""
        if wide := [member.name for member in self.ensemble.members if member.views.margin]:
            raise PadError(
                f"Crops lack the margin around the face that {first_few(wide)} trained with. Give whole frames with "
                f"{option('boxes')} or {switch('detect')}, or fuse the other members."
            )


def _named(result: Prediction, image: Image) -> Prediction:
    picture = main_picture(image)
    return replace(result, path=path_of(picture), frame=picture.number if isinstance(picture, VideoFrame) else None)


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
