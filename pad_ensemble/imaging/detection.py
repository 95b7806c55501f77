"""Finding the face in a frame. A detector is any callable from RGB pixels to boxes of x, y, width and height."""

import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

from pad_ensemble.core.errors import PadError, cause_of
from pad_ensemble.core.plugins import users_callable
from pad_ensemble.core.weights import PUBLISHED, published_files
from pad_ensemble.core.wording import option
from pad_ensemble.imaging.boxes import GivenBox
from pad_ensemble.imaging.crops import shrunk
from pad_ensemble.imaging.faces import Pixels
from pad_ensemble.imaging.opencv import opencv_silenced

Extent = Sequence[float]
Detector = Callable[[Pixels], Iterable[Extent] | None]

YUNET_FILE = PUBLISHED["yunet"].files[0].name
# YuNet learnt on faces of about 10 to 300 pixels, so a frame is searched at several sizes, from a selfie's down.
YUNET_SIDES = (320, 960, 2880)
# Beside a face this wide at the second size, one that only the third would find is too small to count.
LARGE_FACE = 60
# YuNet can give garbage boxes on a frame that is no thicker than its stride of 32 pixels.
YUNET_THINNEST = 64
# Two boxes that share this much of the smaller one are of one face.
SAME_FACE = 0.5
LBP_SIDE, LBP_SMALLEST_FACE = 480, 48
# Detectors keep state from one step to the next, as YuNet does its input size, and use every core anyway.
_ONE_AT_A_TIME = threading.RLock()


class YuNet:
    """OpenCV's detector, with weights from a file or else the published ones."""

    def __init__(self, weights: str | Path | None = None, confidence: float = 0.8) -> None:
        weights = weights or _published_yunet()
        try:
            # From bytes, since OpenCV cannot open a non-ASCII path on Windows.
            content = np.frombuffer(Path(weights).read_bytes(), np.uint8)
            with opencv_silenced():
                self._network = cv2.FaceDetectorYN.create(
                    "onnx", content, np.empty(0, np.uint8), (320, 320), confidence
                )
            self(np.zeros((32, 32, 3), np.uint8))
        except (OSError, cv2.error) as error:
            raise PadError(f"{weights} cannot be loaded as YuNet ({cause_of(error)}). Give {YUNET_FILE}.") from None

    def __call__(self, pixels: Pixels) -> list[Extent]:
        faces: list[Extent] = []
        for side in YUNET_SIDES:
            small, scale = shrunk(pixels, side)
            found = (self._search(small) / scale).tolist()
            faces += [face for face in found if not any(_overlap(face, known) > SAME_FACE for known in faces)]
            is_large = any(width * scale >= LARGE_FACE for _, _, width, _ in faces)
            if scale == 1 or (is_large and side > YUNET_SIDES[0]):
                break
        return faces

    def _search(self, rgb: Pixels) -> Pixels:
        below, beside = (max(YUNET_THINNEST - length, 0) for length in rgb.shape[:2])
        frame = cv2.copyMakeBorder(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), 0, below, 0, beside, cv2.BORDER_CONSTANT)
        self._network.setInputSize((frame.shape[1], frame.shape[0]))
        faces = self._network.detect(frame)[1]
        return np.empty((0, 4)) if faces is None else faces[:, :4]


class LbpCascade:
    """The frontal face cascade inside scikit-image: weaker than YuNet, but with nothing to download."""

    def __init__(self) -> None:
        try:
            from skimage import data, feature
        except ImportError:
            raise PadError("The lbp detector needs scikit-image. Run: pip install scikit-image") from None
        self._cascade = feature.Cascade(data.lbp_frontal_face_cascade_filename())

    def __call__(self, pixels: Pixels) -> list[Extent]:
        small, scale = shrunk(pixels, LBP_SIDE)
        faces = self._cascade.detect_multi_scale(small, 1.2, 1, (LBP_SMALLEST_FACE,) * 2, (LBP_SIDE,) * 2)
        return [[face[key] / scale for key in ("c", "r", "width", "height")] for face in faces]


def load_detector(source: Detector | str | Path) -> Detector:
    """`yunet`, `lbp`, a file of YuNet's weights, `module:callable`, or the callable itself."""
    if callable(source):
        return source
    if source in ("yunet", "lbp"):
        return YuNet() if source == "yunet" else LbpCascade()
    if Path(source).suffix.lower() == ".onnx" or ":" not in str(source):
        return YuNet(source)
    return users_callable("Detector", str(source))


def detected_boxes(detector: Detector, pixels: Pixels) -> list[GivenBox]:
    """Every face, widest first."""
    with _ONE_AT_A_TIME:
        faces = detector(pixels)
        boxes = [GivenBox.of(face) for face in (() if faces is None else faces)]
    return sorted(boxes, key=lambda box: (box.width, box.height), reverse=True)


def _overlap(one: Extent, other: Extent) -> float:
    """The share of the smaller box that lies in the other."""
    across, down = (min(one[at] + one[at + 2], other[at] + other[at + 2]) - max(one[at], other[at]) for at in (0, 1))
    return max(across, 0) * max(down, 0) / max(min(one[2] * one[3], other[2] * other[3]), 1)


def _published_yunet() -> Path:
    try:
        return published_files("yunet")[0]
    except PadError as problem:
        raise PadError(f"{problem} Or use {option('detector', 'lbp')}, which needs no download.") from None
