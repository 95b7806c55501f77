"""The images that files, folders and manifests stand for, and their boxes."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from pad_ensemble.datasets.boxes import read_boxes
from pad_ensemble.datasets.images import UnreadableImage, image_files, read_faces
from pad_ensemble.datasets.manifest import PLANE_COLUMNS, ReadOptions, attack_flags, column
from pad_ensemble.datasets.readers import read_source
from pad_ensemble.deploy.detection import Detector, detected_box
from pad_ensemble.deploy.inputs import Image, name_of
from pad_ensemble.errors import PadError, first_few
from pad_ensemble.metrics import Flags
from pad_ensemble.progress import log, progress_bar

MANIFEST_SUFFIXES = (".csv", ".tsv")


def listed_images(sources: Sequence[str | Path]) -> list[Image]:
    images: list[Image] = []
    for source in sources:
        if Path(source).is_dir():
            if not (files := image_files(Path(source))):
                raise PadError(f"There are no images under {source}.")
            images += files
        elif Path(source).suffix.lower() in MANIFEST_SUFFIXES:
            # Labels are not used here, so either meaning of 0 and 1 will do.
            images += _images_of(read_source(Path(source), ReadOptions(live_label=0))[1].samples)
        else:
            images.append(source)
    return images


def labelled_images(source: Path) -> tuple[list[Image], Flags]:
    """The images of a folder tree or a manifest, and which are attacks."""
    samples = read_source(source, ReadOptions())[1].samples
    if len(unlabelled := samples["id"][column(samples, "label") == ""]):
        raise PadError(
            f"{source}: these have no label: {first_few(unlabelled, 3)}. Put each in a folder named live or attack."
        )
    return _images_of(samples), attack_flags(samples)


def boxes_of(images: Sequence[Image], file: Path, folders: Sequence[Path] = ()) -> list[str]:
    """Each image's box, or "". A path in the table starts from its folder, from one of `folders`, or from here."""
    starts, boxes = [file.parent, *folders, Path()], {}
    for path, box in read_boxes(file).items():
        meant = next((start / path for start in starts if (start / path).exists()), file.parent / path)
        boxes[meant.resolve()] = box
    names = [name for name in map(name_of, images) if name is not None]
    if len(names) < len(images):
        raise PadError(f"{file} lists boxes by path, and arrays have none. Give a list with one box for each image.")
    found = [boxes.get(Path(name).resolve()) for name in names]
    lacking = [name for name, box in zip(names, found, strict=True) if box is None]
    if lacking and len(lacking) == len(names):
        raise PadError(f"No path in {file} is one of these images. They should read like '{names[0]}'.")
    if lacking:
        log.warning(f"{file} has no row for these, so they count as having no face: {first_few(lacking)}.")
    return [box or "" for box in found]


def with_detected_boxes(samples: pd.DataFrame, detector: Detector, split: str) -> pd.DataFrame:
    """A manifest's rows, with the largest face as the box of each that has none."""
    boxes, looked_at = [], 0
    with progress_bar(f"faces of {split}", len(samples), "image") as bar:
        for path, frame, box in zip(*(column(samples, name) for name in ("path", "frame", "box")), strict=True):
            if not box:
                with suppress(UnreadableImage):  # Decoding reports it.
                    box = detected_box(detector, read_faces({"rgb": path}, "", frame, 0)["rgb"].pixels)
                    looked_at += 1
            boxes.append(box)
            bar.update()
    if looked_at and not any(boxes):
        raise PadError(f"The detector finds no face in any image of {split}. If they are crops, leave out --detect.")
    return samples.assign(box=boxes)


def _images_of(samples: pd.DataFrame) -> list[Image]:
    paths = {plane: column(samples, name).tolist() for plane, name in PLANE_COLUMNS.items()}
    return [{plane: each[row] for plane, each in paths.items() if each[row]} for row in range(len(samples))]
