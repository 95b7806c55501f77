"""`predict`: decisions on new images, from a workspace or a bundle that is loaded once.

What needs pandas or torch is imported where it is used, so a service with a bundle loads neither.
"""

from collections.abc import Iterable, Sequence
from copy import copy
from pathlib import Path
from typing import Self

from pad_ensemble.core.errors import PadError
from pad_ensemble.core.progress import log
from pad_ensemble.core.wording import option, switch, worded
from pad_ensemble.imaging.boxes import GivenBox
from pad_ensemble.imaging.detection import Detector, Extent
from pad_ensemble.imaging.folders import image_files
from pad_ensemble.inference.bundle import Bundle, copy_bundle, detector_of, is_bundle, read_bundle
from pad_ensemble.inference.clips import FRAMES_PER_CLIP
from pad_ensemble.inference.decisions import Cutoff, Prediction
from pad_ensemble.inference.inputs import Framing, Image, Listed, as_list
from pad_ensemble.inference.operating_point import OperatingPoint
from pad_ensemble.inference.predictor import ImagePredictor
from pad_ensemble.inference.refitting import Refitted, refitted
from pad_ensemble.inference.stream import Stream
from pad_ensemble.metrics.arrays import require_both_classes
from pad_ensemble.workspace import Workspace

# A table of path,x,y,w,h, or for each image its x, y, width and height (None where it has no face).
Boxes = str | Path | Sequence[Extent | None]
MANIFEST_ENDINGS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")


class Predictor(ImagePredictor):
    """Loads once, from a `Workspace`, a workspace's folder or a bundle's. A bundle needs no torch.

    `operating_point` is `eer`, `apcer=RATE`, `bpcer=RATE` or `threshold=VALUE`. Where it or `cascade` is not given, a
    bundle's own setting holds. `detector` serves `detect=True`: a callable, or a name that `load_detector` knows.
    `frames_per_video` are sampled from each clip. Threads may share a predictor.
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
        frames_per_video: int = FRAMES_PER_CLIP,
    ) -> None:
        self._bundle: Bundle | None = None
        point = OperatingPoint.parse(operating_point) if operating_point else None
        if isinstance(source, Workspace) or not is_bundle(Path(source)):
            from pad_ensemble.members.ensembles import torch_ensemble

            ensemble, self.operating_point = torch_ensemble(_opened(source), fusion, device), point or OperatingPoint()
            cutoff = Cutoff(ensemble.threshold_at(self.operating_point))
        elif fusion or device not in (None, "auto", "cpu"):
            raise PadError(
                "A bundle, like the ready-made check, holds one fusion and runs on the CPU. Leave out "
                f"{option('fusion')} and {option('device')}."
            )
        else:
            bundle, ensemble = read_bundle(Path(source))
            self._bundle, self._folder, self._has_another_detector = bundle, Path(source), detector is not None
            self.operating_point = point or bundle.operating_point
            cascade = bundle.cascade if cascade is None else cascade
            detector = detector or detector_of(self._folder, bundle)
            cutoff = Cutoff(ensemble.threshold_at(point)) if point else bundle.cutoff
        super().__init__(ensemble, cutoff, bool(cascade), detector, frames_per_video)
        self._is_told_a_threshold = point is not None and point.kind == "threshold"
        # The figures of the last `refit`.
        self.refitted: Refitted | None = None

    @classmethod
    def ready(
        cls,
        *,
        non_commercial: bool = False,
        operating_point: str | None = None,
        detector: Detector | str | Path | None = None,
        frames_per_video: int = FRAMES_PER_CLIP,
    ) -> Self:
        """The check that needs no training. It finds faces unless told otherwise. The first call fetches 4 MB.

        `non_commercial` adds the members whose licence allows no commercial use.
        """
        from pad_ensemble.members.ready import ready_bundle

        folder = ready_bundle(non_commercial)
        return cls(folder, operating_point=operating_point, detector=detector, frames_per_video=frames_per_video)

    def predict(
        self,
        images: Image | Iterable[Image],
        *,
        cropped: bool = False,
        boxes: Boxes | None = None,
        detect: bool = False,
    ) -> list[Prediction]:
        """Exactly one result for each image or clip, in order. Say what they are: `cropped`, `boxes` or `detect`.

        An image is a path, bytes, a binary file, a PIL image or an RGB array, or a mapping of modalities to those.
        A clip is a path, bytes or a binary file.
        """
        listed = [Listed(image) for image in as_list(images)]
        return self._judged(listed, cropped, boxes, detect, self.cascade)

    def predict_files(
        self,
        sources: str | Path | Sequence[str | Path],
        *,
        cropped: bool = False,
        boxes: Boxes | None = None,
        detect: bool = False,
    ) -> list[Prediction]:
        """As `predict`, where a folder or a manifest stands for all the images and clips in it."""
        sources = [sources] if isinstance(sources, str | Path) else list(sources)
        listed = [each for source in sources for each in _listed(source)]
        folders = [Path(source) for source in sources if Path(source).is_dir()]
        return self._judged(listed, cropped, boxes, detect, self.cascade, folders)

    def stream(self, *, cropped: bool = False) -> Stream:
        """For a running decision on a camera's frames, in which it finds the faces unless they are `cropped`."""
        (framing,) = self._framings([Listed(None)], cropped, None, not cropped, ())
        return Stream(self, framing)

    def refit(
        self,
        source: str | Path,
        *,
        cropped: bool = False,
        boxes: Boxes | None = None,
        detect: bool = False,
        operating_point: str | None = None,
    ) -> float:
        """Fit the threshold on a manifest or a folder that holds `live` and `attack`. No score is in doubt after that.

        By default it is fitted at the predictor's own operating point, or at `eer` for a bundle that has only a value.
        """
        from pad_ensemble.data.listing import labelled_images

        point = OperatingPoint.parse(operating_point) if operating_point else self.operating_point
        if point.kind == "threshold":
            if operating_point or self._is_told_a_threshold:
                raise PadError(f"{point} leaves nothing to refit. Use eer, apcer=RATE or bpcer=RATE.")
            point = OperatingPoint()
        listed, is_attack = labelled_images(Path(source))
        require_both_classes(is_attack, str(source))
        # The old range of doubt must not count in the new figures, and the cascade is exact only for the old threshold.
        without_doubt = copy(self)
        without_doubt.doubtful = None
        results = without_doubt._judged(listed, cropped, boxes, detect, cascade=False, folders=[Path(source)])
        self.refitted = refitted(results, is_attack, point, source)
        self.operating_point, self.threshold, self.doubtful = point, self.refitted.threshold, None
        log.warning(self.refitted)
        return self.threshold

    def save(self, folder: str | Path) -> None:
        """Write this predictor's bundle, with the threshold that it has now, to a folder or over the bundle itself."""
        if not self._bundle:
            raise PadError(
                "Only a bundle can be saved again. Export this workspace with "
                f"{option('operating-point', f'threshold={self.threshold}')}."
            )
        now = {key: getattr(self, key) for key in ("operating_point", "threshold", "doubtful", "cascade")}
        if self._has_another_detector and self._bundle.detector:
            log.warning("The threshold goes with another detector, so YuNet is left out. Name that one each time.")
            now["detector"] = None
        copy_bundle(self._folder, self._bundle.model_copy(update=now), Path(folder))

    def _judged(
        self,
        listed: Sequence[Listed],
        cropped: bool,
        boxes: Boxes | None,
        detect: bool,
        cascade: bool,
        folders: Sequence[Path] = (),
    ) -> list[Prediction]:
        return self.judge(
            [each.image for each in listed], self._framings(listed, cropped, boxes, detect, folders), cascade
        )

    def _framings(
        self, listed: Sequence[Listed], cropped: bool, boxes: Boxes | None, detect: bool, folders: Sequence[Path]
    ) -> Sequence[Framing]:
        """As in `prepare`, a manifest's own boxes hold unless others are given, and the flags are for rows without."""
        if self._bundle and self._bundle.detector and not cropped and boxes is None:
            detect = True
        ways = cropped + (boxes is not None) + detect
        if ways > 1 or (not ways and (not listed or any(each.boxes is None for each in listed))):
            raise PadError(
                f"Say what the images are, with exactly one of {switch('cropped')} (each is a face), "
                f"{option('boxes', 'FILE')} and {worded('--detect', 'detect=True')} (whole frames). A frame scored as "
                "a crop gets a confident wrong decision."
            )
        if isinstance(boxes, str | Path):
            from pad_ensemble.data.listing import boxes_of

            return boxes_of([each.image for each in listed], Path(boxes), folders)
        if boxes is not None:
            if len(boxes) != len(listed):
                raise PadError(
                    f"There are {len(listed):,} images and {len(boxes):,} boxes. Give a box or None for each."
                )
            return [[] if box is None else [GivenBox.of(box)] for box in boxes]
        if cropped and not all(each.boxes for each in listed):
            self.require_no_margin()
        return [each.boxes or (self.detector if detect else None if cropped else []) for each in listed]


def _listed(source: str | Path) -> list[Listed]:
    if source and Path(source).is_dir():
        if not (files := image_files(Path(source), clips=True)):
            raise PadError(f"There are no images under {source}.")
        return [Listed(file) for file in files]
    if str(source).lower().endswith(MANIFEST_ENDINGS):
        from pad_ensemble.data.listing import listed_in

        return listed_in(Path(source))
    return [Listed(source)]


def _opened(source: Workspace | str | Path) -> Workspace:
    if isinstance(source, Workspace):
        return source
    workspace = Workspace(source)
    if not workspace.splits.dataset().splits:
        raise PadError(
            f"{source} is neither a bundle nor a workspace. Make a bundle with: "
            f"{worded('pad-ensemble export', 'pad_ensemble.export(workspace, DIR)')}"
        )
    return workspace
