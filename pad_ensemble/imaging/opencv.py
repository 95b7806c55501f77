"""Keeping OpenCV's own messages from the user."""

from collections.abc import Iterator
from contextlib import contextmanager

import cv2

SILENT = 0


@contextmanager
def opencv_silenced() -> Iterator[None]:
    """It warns of a setting that its own detector makes, and of each driver that it tries on a camera."""
    level = cv2.utils.logging.getLogLevel()
    cv2.utils.logging.setLogLevel(SILENT)
    try:
        yield
    finally:
        cv2.utils.logging.setLogLevel(level)
