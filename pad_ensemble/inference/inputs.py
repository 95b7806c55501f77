"""From what a caller hands over, with or without a box, to the faces that members see."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import numpy as np

from pad_ensemble.core.errors import PadError, UnreadableImage
from pad_ensemble.imaging.boxes import GivenBox
from pad_ensemble.imaging.detection import Detector, detected_boxes
from pad_ensemble.imaging.faces import Box, Face, Pixels
from pad_ensemble.imaging.folders import VIDEO_SUFFIXES
from pad_ensemble.imaging.images import Encoded, Picture, content_of, path_of, pixels_in
from pad_ensemble.imaging.loading import SENSOR_MODALITIES, cut_faces, read_modalities
from pad_ensemble.imaging.videos import Clip, holds_video

# One picture, or one for each modality.
Image = Picture | Mapping[str, Picture]
# The boxes of an image, which may be none, or the detector that finds them. None for a crop.
Framing = Sequence[GivenBox] | Detector | None
# A face that is narrower than this share of the widest is a bystander's, and has no say in the frame's decision.
NARROWEST_THAT_COUNTS = 0.5
# By their content, these pass for their first frame.
JPEGS_END_TO_END = (".mjpeg", ".mjpg")


class Listed(NamedTuple):
    image: Image
    # The box that its manifest gives it, which may be none. None where that has no boxes, or there is no manifest.
    boxes: Sequence[GivenBox] | None = None


@dataclass(frozen=True)
class Needs:
    """What an ensemble asks of its input."""

    bits_by_modality: dict[str, int]
    margin: float


@dataclass(frozen=True)
class FoundFace:
    modalities: dict[str, Face]
    # In the frame. None for a crop.
    box: Box | None = None
    counts: bool = True


@dataclass(frozen=True)
class Loaded:
    """An image's faces, widest first. It has none if it has a `problem`."""

    faces: list[FoundFace] = field(default_factory=list)
    height_and_width: tuple[int, int] = (0, 0)
    problem: str | None = None


@dataclass(frozen=True)
class FacesInMemory:
    samples: Sequence[Mapping[str, Face]]

    def faces(self, row: int, modalities: Sequence[str]) -> Mapping[str, Face]:
        return self.samples[row]


def as_list(images: Image | Iterable[Image]) -> list[Image]:
    """Paths, bytes, open files, mappings and arrays of pixels are iterable too, but each is one image."""
    if isinstance(images, np.ndarray):
        is_one = images.ndim < 4 and images.dtype.kind not in "OU"
    else:
        is_one = isinstance(images, str | os.PathLike | Encoded | Mapping) or hasattr(images, "read")
    if is_one or not isinstance(images, Iterable):
        return [cast(Image, images)]
    return list(cast(Iterable[Image], images))


def main_picture(image: Image) -> Picture:
    """The one that names the image, and that its box lies in."""
    if not isinstance(image, Mapping):
        return image
    return next((image[modality] for modality in ("rgb", *SENSOR_MODALITIES) if modality in image), None)


def as_clip_or_image(image: Clip | Image) -> Clip | Image:
    """A file goes by its content, and an animation is a clip. An open file gives its bytes."""
    if isinstance(image, Clip):
        return image
    picture = main_picture(image)
    if isinstance(picture, str | os.PathLike):
        source: str | bytes = os.fspath(picture)
        if not Path(picture).is_file():  # A pipe can be read only once.
            return image
    elif picture is image and (isinstance(picture, Encoded) or hasattr(picture, "read")):
        try:
            image = source = content_of(cast(Encoded | BinaryIO, picture))
        except UnreadableImage:
            return image
    else:
        return image
    suffix = Path(source).suffix.lower() if isinstance(source, str) else ""
    if suffix in JPEGS_END_TO_END:
        return Clip(source)
    return Clip(source) if pixels_in(source) is None and (suffix in VIDEO_SUFFIXES or holds_video(source)) else image


def load(image: Image, framing: Framing, needs: Needs) -> Loaded:
    pictures = _pictures(image, needs)
    try:
        modalities = read_modalities(pictures, needs.bits_by_modality)
    except UnreadableImage as problem:
        return Loaded(problem=str(problem))
    for modality, bits in ({"rgb": 8} | needs.bits_by_modality).items():
        if modalities[modality].dtype != np.dtype(f"uint{bits}"):
            origin = path_of(pictures[modality]) or f"The {modality} image"
            raise PadError(
                f"{origin} holds {modalities[modality].dtype} values, and the members learnt on raw uint{bits} ones."
            )
    height, width, _ = modalities["rgb"].shape
    if framing is None:
        return Loaded([FoundFace(cut_faces(modalities, None, 0))], (height, width))
    given = detected_boxes(framing, modalities["rgb"]) if callable(framing) else framing
    return Loaded(_faces_in(modalities, given, needs.margin), (height, width))


def _pictures(image: Image, needs: Needs) -> dict[str, Picture]:
    needed = needs.bits_by_modality
    # A picture that comes alone is of the ensemble's only modality, or else in colour.
    given = image if isinstance(image, Mapping) else {next(iter(needed)) if len(needed) == 1 else "rgb": image}
    for modality in needed:
        if modality not in given:
            raise PadError(
                f"This ensemble needs {modality} images. List them in a manifest's column '{modality}', or in Python "
                f"give each image as {{'{modality}': ..., ...}}."
            )
    return {"rgb": main_picture(given), **given}


def _faces_in(modalities: Mapping[str, Pixels], given: Sequence[GivenBox], margin: float) -> list[FoundFace]:
    # Widths are as detected, since a face that the edge of the frame cuts is no further away for that.
    boxes = [(box, each.width) for each in given if (box := each.within(*modalities["rgb"].shape[:2]))]
    widest, faces = max((width for _, width in boxes), default=0), []
    for box, width in boxes:
        # Copies, which let go of the rest of the frame.
        cut = {
            modality: face._replace(pixels=face.pixels.copy())
            for modality, face in cut_faces(modalities, box, margin).items()
        }
        faces.append(FoundFace(cut, box, counts=width >= NARROWEST_THAT_COUNTS * widest))
    return faces
