"""Frames from a camera, as it delivers them."""

from collections.abc import Iterator
from pathlib import Path

import cv2

from pad_ensemble.core.errors import PadError
from pad_ensemble.imaging.faces import Pixels
from pad_ensemble.imaging.opencv import opencv_silenced

# OpenCV takes a higher number for the name of a driver.
MOST_CAMERAS = 100


def camera_frames(camera: int | str) -> Iterator[Pixels]:
    """RGB frames of the camera of this number, or of a device or a file that stands in for one."""
    if isinstance(camera, int) and not 0 <= camera < MOST_CAMERAS:
        raise PadError(f"There is no camera {camera}. They are numbered from 0.")
    # OpenCV crashes on a name that is not valid text.
    if isinstance(camera, str) and not (camera.isprintable() and Path(camera).exists()):
        raise PadError(f"{camera!a} is not the number of a camera, nor a device or a file that can be opened.")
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
