"""From the pictures of one sample to its faces. `prepare` and `predict` both load through here."""

from collections.abc import Collection, Mapping

import cv2
import numpy as np

from pad_ensemble.imaging.faces import Box, Face, Pixels
from pad_ensemble.imaging.images import Picture, path_of, read_image

SENSOR_MODALITIES = ("depth", "ir")


def read_modalities(pictures: Mapping[str, Picture], wanted: Collection[str]) -> dict[str, Pixels]:
    """The whole frame of `rgb`, and of each wanted modality that there is a picture of.

    Where there is no colour image, a depth or IR image is given as `rgb` too.
    """
    stand_in = next(
        (each for each in SENSOR_MODALITIES if each in pictures and _same(pictures[each], pictures["rgb"])), None
    )
    others = [modality for modality in pictures if modality != "rgb" and (modality in wanted or modality == stand_in)]
    modalities = {modality: read_image(pictures[modality], keep_16_bits=True) for modality in others}
    rgb = modalities[stand_in] if stand_in else read_image(pictures["rgb"])
    if stand_in and rgb.dtype == np.uint16:
        rgb = cv2.convertScaleAbs(rgb, alpha=255 / max(int(rgb.max()), 1))
    return {"rgb": rgb} | modalities


def cut_faces(modalities: Mapping[str, Pixels], box: Box | None, margin: float) -> dict[str, Face]:
    """Each modality, cut to the box plus `margin`. The box is in the pixels of `rgb`; others may differ in size."""
    height, width, _ = modalities["rgb"].shape
    return {
        modality: Face(pixels, box and box.scaled(pixels.shape[1] / width, pixels.shape[0] / height)).with_margin(
            margin
        )
        for modality, pixels in modalities.items()
    }


def _same(one: Picture, other: Picture) -> bool:
    return one is other or (path_of(one) is not None and path_of(one) == path_of(other))
