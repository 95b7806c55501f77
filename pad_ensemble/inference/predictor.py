"""Decisions on images and clips, from a loaded ensemble. `pad_ensemble.Predictor` adds workspaces and tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pad_ensemble.core.errors import PadError, UnreadableImage, first_few
from pad_ensemble.core.progress import progress_bar
from pad_ensemble.core.wording import option, worded
from pad_ensemble.imaging.boxes import require_boxes_to_fit
from pad_ensemble.imaging.detection import Detector, load_detector
from pad_ensemble.imaging.images import path_of
from pad_ensemble.imaging.videos import Clip, VideoFrame
from pad_ensemble.inference.clips import FEWEST_FRAMES, FRAMES_PER_CLIP, decide_clip
from pad_ensemble.inference.decisions import Cutoff, Prediction, decide
from pad_ensemble.inference.ensemble import Ensemble
from pad_ensemble.inference.inputs import Framing, Image, Loaded, as_clip_or_image, load, main_picture

# Faces wait in memory until they are scored, up to either of these.
MOST_FACES, MOST_BYTES = 256, 256 << 20
MOST_FRAMES = 10_000


class ImagePredictor:
    """Threads may share one."""

    def __init__(
        self,
        ensemble: Ensemble,
        cutoff: Cutoff,
        cascade: bool = False,
        detector: Detector | str | Path | None = None,
        frames_per_video: int = FRAMES_PER_CLIP,
    ) -> None:
        if not FEWEST_FRAMES <= frames_per_video <= MOST_FRAMES:
            raise PadError(f"{option('frames')} is from {FEWEST_FRAMES} to {MOST_FRAMES:,}, not {frames_per_video}.")
        self.ensemble, self.cascade, self.frames_per_video = ensemble, cascade, frames_per_video
        self.threshold, self.doubtful = cutoff
        self._detector_source = detector

    @property
    def cutoff(self) -> Cutoff:
        return Cutoff(self.threshold, self.doubtful)

    @cached_property
    def detector(self) -> Detector:
        return load_detector(self._detector_source or "yunet")

    def judge(self, images: Sequence[Clip | Image], framings: Sequence[Framing], cascade: bool) -> list[Prediction]:
        """Exactly one result for each image or clip, in order."""
        sorted_out = dict(enumerate(map(as_clip_or_image, images)))
        stills = {place: each for place, each in sorted_out.items() if not isinstance(each, Clip)}
        sizes = np.zeros((len(images), 2), dtype=np.int64)

        def loaded(place: int) -> Loaded:
            image = load(stills[place], framings[place], self.ensemble.needs)
            sizes[place] = image.height_and_width
            bar.update()
            return image

        with progress_bar("predict", len(images), "image") as bar:
            decided = self._decided(map(loaded, stills), cascade)
            results = dict(zip(stills, map(_named, decided, stills.values(), strict=True), strict=True))
            for place, clip in sorted_out.items():
                if isinstance(clip, Clip):
                    results[place] = self._judge_clip(clip, framings[place], cascade)
                    bar.update()
        given = [framing[0] if framing and not callable(framing) else None for framing in framings]
        require_boxes_to_fit(given, sizes, "The boxes")
        return [results[place] for place in range(len(images))]

    def _judge_clip(self, clip: Clip, framing: Framing, cascade: bool) -> Prediction:
        path = clip.source if isinstance(clip.source, str) else None
        try:
            sampled = clip.shown_at_even_times(self.frames_per_video)
            numbers = sorted(set(sampled))
            loaded = (load({"rgb": frame}, framing, self.ensemble.needs) for frame in clip.frames(numbers))
            frames = {
                number: replace(result, path=path, frame=number, seconds=clip.timeline.times[number])
                for number, result in zip(numbers, self._decided(loaded, cascade), strict=True)
            }
        except UnreadableImage as problem:
            return Prediction(path, "unreadable", None, self.threshold, problem=str(problem))
        return replace(decide_clip([frames[number] for number in sampled], len(sampled)), frames=list(frames.values()))

    def _decided(self, loaded: Iterable[Loaded], cascade: bool) -> list[Prediction]:
        return [result for batch in _batches(loaded) for result in decide(batch, self.ensemble, self.cutoff, cascade)]

    def require_no_margin(self) -> None:
        """For images that are face crops."""
        if wide := [member.name for member in self.ensemble.members if member.views.margin]:
            raise PadError(
                f"Crops lack the margin around the face that {first_few(wide)} trained with. Give whole frames with "
                f"{option('boxes')} or {worded('--detect', 'detect=True')}."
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
