"""From the pictures of one sample to its faces. `prepare` and `predict` both load through here."""

from collections.abc import Collection, Mapping

import cv2
import numpy as np

from pad_ensemble.imaging.faces import Box, Face, Pixels
from pad_ensemble.imaging.images import Picture, path_of, read_image

SENSOR_PLANES = ("depth", "ir")


def read_planes(pictures: Mapping[str, Picture], wanted: Collection[str]) -> dict[str, Pixels]:
    """The whole frame of `rgb`, and of each wanted plane that there is a picture of.

    Where there is no colour image, a depth or IR image is given as `rgb` too.
    """
    stand_in = next(
        (each for each in SENSOR_PLANES if each in pictures and _same(pictures[each], pictures["rgb"])), None
    )
    others = [plane for plane in pictures if plane != "rgb" and (plane in wanted or plane == stand_in)]
    planes = {plane: read_image(pictures[plane], keep_16_bits=True) for plane in others}
    rgb = planes[stand_in] if stand_in else read_image(pictures["rgb"])
    if stand_in and rgb.dtype == np.uint16:
        rgb = cv2.convertScaleAbs(rgb, alpha=255 / max(int(rgb.max()), 1))
    return {"rgb": rgb} | planes


def cut_faces(planes: Mapping[str, Pixels], box: Box | None, margin: float) -> dict[str, Face]:
    """Each plane, cut to the box plus `margin`. The box is in the pixels of `rgb`; others may differ in size."""
    height, width, _ = planes["rgb"].shape
    return {
        plane: Face(pixels, box and box.scaled(pixels.shape[1] / width, pixels.shape[0] / height)).with_margin(margin)
        for plane, pixels in planes.items()
    }


def _same(one: Picture, other: Picture) -> bool:
    return one is other or (path_of(one) is not None and path_of(one) == path_of(other))
