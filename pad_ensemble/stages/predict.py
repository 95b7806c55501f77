"""`predict`: decisions on new images, from a workspace or a bundle that is loaded once.

What needs pandas or torch is imported where it is used, so a service with a bundle loads neither.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from pad_ensemble.core.errors import PadError
from pad_ensemble.core.progress import log
from pad_ensemble.core.wording import option, switch, worded
from pad_ensemble.imaging.boxes import GivenBox
from pad_ensemble.imaging.detection import Detector, Extent
from pad_ensemble.inference.bundle import is_bundle, read_bundle
from pad_ensemble.inference.decisions import Prediction
from pad_ensemble.inference.inputs import Framing, Image, Listed, as_list
from pad_ensemble.inference.operating_point import OperatingPoint
from pad_ensemble.inference.predictor import ImagePredictor
from pad_ensemble.inference.refitting import Refitted, refitted
from pad_ensemble.metrics.arrays import require_both_classes
from pad_ensemble.workspace import Workspace

# A table of path,x,y,w,h, or for each image its x, y, width and height (None where it has no face).
Boxes = str | Path | Sequence[Extent | None]


class Predictor(ImagePredictor):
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
            from pad_ensemble.members.ensembles import torch_ensemble

            ensemble, self.operating_point = torch_ensemble(_opened(source), fusion, device), point or OperatingPoint()
            threshold = ensemble.threshold_at(self.operating_point)
        elif fusion or device not in (None, "auto", "cpu"):
            raise PadError(
                f"The bundle {source} holds one fusion and runs on the CPU. Leave out {option('fusion')} and "
                f"{option('device')}."
            )
        else:
            bundle, ensemble = read_bundle(Path(source))
            self.operating_point, cascade = (
                point or bundle.operating_point,
                bundle.cascade if cascade is None else cascade,
            )
            threshold = ensemble.threshold_at(point) if point else bundle.threshold
        super().__init__(ensemble, threshold, bool(cascade), detector)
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
        return self._judged(listed, cropped, boxes, detect, self.cascade)

    def predict_files(
        self,
        sources: str | Path | Sequence[str | Path],
        *,
        cropped: bool = False,
        boxes: Boxes | None = None,
        detect: bool = False,
    ) -> list[Prediction]:
        """As `predict`, where a folder or a manifest stands for all the images in it."""
        from pad_ensemble.data.listing import listed_images

        sources = [sources] if isinstance(sources, str | Path) else list(sources)
        listed, folders = listed_images(sources), [Path(source) for source in sources if Path(source).is_dir()]
        return self._judged(listed, cropped, boxes, detect, self.cascade, folders)

    def refit(
        self, source: str | Path, *, cropped: bool = False, boxes: Boxes | None = None, detect: bool = False
    ) -> float:
        """Fit the threshold, at the same operating point, on a manifest or a folder that holds `live` and `attack`."""
        from pad_ensemble.data.listing import labelled_images

        if self.operating_point.kind == "threshold":
            raise PadError(f"{self.operating_point} leaves nothing to refit. Use eer, apcer=RATE or bpcer=RATE.")
        listed, is_attack = labelled_images(Path(source))
        require_both_classes(is_attack, str(source))
        # The cascade's scores are only as exact as the old threshold needs.
        results = self._judged(listed, cropped, boxes, detect, cascade=False, folders=[Path(source)])
        self.refitted = refitted(results, is_attack, self.operating_point, source)
        self.threshold = self.refitted.threshold
        log.warning(self.refitted)
        return self.threshold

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
