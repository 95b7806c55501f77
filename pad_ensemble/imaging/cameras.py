"""Frames from a camera, as it delivers them."""

from collections.abc import Iterator

import cv2

from pad_ensemble.core.errors import PadError
from pad_ensemble.imaging.faces import Pixels
from pad_ensemble.imaging.opencv import opencv_silenced


def camera_frames(camera: int | str) -> Iterator[Pixels]:
    """RGB frames of the camera of this number, or of a device or a file that stands in for one."""
    with opencv_silenced():
        capture = cv2.VideoCapture(camera)
    try:
        # Frames that queue up while one is judged would make the decision lag.
        capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)
        is_read, frame = capture.read()
        if not is_read:
            raise PadError(
                f"Camera {camera} gives no picture. Check its number, that this program may use it, and that no other "
                "is using it."
            )
        while is_read:
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
            is_read, frame = capture.read()
    finally:
        capture.release()
    if isinstance(camera, int):
        raise PadError(f"Camera {camera} has stopped giving pictures.")
