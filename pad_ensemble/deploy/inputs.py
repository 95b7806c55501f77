"""From what a caller hands over (paths or arrays, with or without a box) to the faces that members see."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from pad_ensemble.datasets.faces import Box, Face, Pixels, usable_box
from pad_ensemble.datasets.images import UnreadableImage, read_image
from pad_ensemble.deploy.detection import Detector, detected_box
from pad_ensemble.errors import PadError

Picture = str | os.PathLike[str] | Pixels
# One RGB picture, or one picture for each plane.
Image = Picture | Mapping[str, Picture]
# None for a crop, a manifest's box, or the detector that finds the box.
Framing = str | Detector | None


@dataclass(frozen=True)
class Needs:
    """What an ensemble asks of its input."""

    bits_by_plane: dict[str, int]
    margin: float


@dataclass(frozen=True)
class Loaded:
    """An image's planes, cut to the face. There are none where it has no face, or has a `problem`."""

    faces: dict[str, Face]
    box: Box | None = None
    problem: str | None = None


@dataclass(frozen=True)
class FacesInMemory:
    samples: Sequence[Mapping[str, Face]]

    def faces(self, row: int, planes: Sequence[str]) -> Mapping[str, Face]:
        return self.samples[row]


def as_list(images: Image | Iterable[Image]) -> list[Image]:
    """A path, a mapping and an array of pixels are iterable too, but each is one image."""
    is_pixels = isinstance(images, np.ndarray) and images.ndim in (2, 3)
    if is_pixels or isinstance(images, str | Mapping) or not isinstance(images, Iterable):
        return [cast(Image, images)]
    return list(images)


def pictures_of(image: Image) -> Mapping[str, Picture]:
    return image if isinstance(image, Mapping) else {"rgb": image}


def name_of(image: Image) -> str | None:
    rgb = pictures_of(image).get("rgb")
    return os.fspath(rgb) if isinstance(rgb, str | os.PathLike) else None


def load(image: Image, framing: Framing, needs: Needs) -> Loaded:
    try:
        planes = {plane: _pixels(image, plane, bits) for plane, bits in ({"rgb": 8} | needs.bits_by_plane).items()}
    except UnreadableImage as problem:
        return Loaded({}, problem=str(problem))
    if framing is None:
        return Loaded({plane: Face(pixels) for plane, pixels in planes.items()})
    height, width, _ = planes["rgb"].shape
    box = usable_box(framing if isinstance(framing, str) else detected_box(framing, planes["rgb"]), height, width)
    if box is None:
        return Loaded({})
    faces = {}
    for plane, pixels in planes.items():
        face = Face(pixels, box.scaled(pixels.shape[1] / width, pixels.shape[0] / height)).with_margin(needs.margin)
        # A copy, which lets go of the rest of the frame.
        faces[plane] = face._replace(pixels=face.pixels.copy())
    return Loaded(faces, box)


def _pixels(image: Image, plane: str, bits: int) -> Pixels:
    picture = pictures_of(image).get(plane)
    if picture is None and plane != "rgb":
        raise PadError(
            f"This ensemble needs {plane} images too. List them in a manifest's column '{plane}', or in Python give "
            f"each image as {{'rgb': ..., '{plane}': ...}}."
        )
    if isinstance(picture, str | os.PathLike):
        origin, pixels = os.fspath(picture), read_image(os.fspath(picture), keep_16_bits=plane != "rgb")
    else:
        origin, pixels = f"The {plane} array", _three_channels(picture, plane)
    if pixels.dtype != np.dtype(f"uint{bits}"):
        raise PadError(f"{origin} holds {pixels.dtype} values, and the members learnt on raw uint{bits} ones.")
    return pixels


def _three_channels(array: object, plane: str) -> Pixels:
    """As for a file: grey is repeated and alpha is dropped."""
    if array is None or (isinstance(array, np.ndarray) and not array.size):
        # What OpenCV gives for a failed read, and NumPy for a crop outside the frame.
        raise UnreadableImage(f"The {plane} array", "is empty")
    if not isinstance(array, np.ndarray):
        raise PadError(f"An image is a path or a NumPy array, not {type(array).__name__}. Use numpy.asarray.")
    if array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise PadError(f"The {plane} array has shape {array.shape}. Give height x width x 3.")
    pixels = np.atleast_3d(array)
    return np.ascontiguousarray(pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels[..., :3])
