"""The images that a manifest lists, their labels and their boxes."""

from collections.abc import Sequence
from pathlib import Path

from pad_ensemble.core.arrays import Flags
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.progress import log
from pad_ensemble.data.boxes import read_boxes
from pad_ensemble.data.image_files import ImageFiles
from pad_ensemble.data.manifest import Manifest, ReadOptions, attack_flags, box_in, column, has
from pad_ensemble.data.readers import read_source
from pad_ensemble.imaging.boxes import GivenBox
from pad_ensemble.imaging.images import path_of
from pad_ensemble.inference.inputs import Image, Listed, main_picture


def listed_in(manifest: Path) -> list[Listed]:
    return _rows_of(read_source(manifest, ReadOptions(labelled=False))[1])[0]


def labelled_images(source: Path) -> tuple[list[Listed], Flags]:
    """The images of a folder tree or a manifest, and which are attacks."""
    manifest = read_source(source, ReadOptions())[1]
    if len(unlabelled := manifest.samples["id"][column(manifest.samples, "label") == ""]):
        raise PadError(
            f"{source}: these have no label: {first_few(unlabelled, 3)}. Put each in a folder named live or attack."
        )
    return _rows_of(manifest)


def boxes_of(images: Sequence[Image], file: Path, folders: Sequence[Path] = ()) -> list[list[GivenBox]]:
    """Each image's box, if any. A path in the table starts from its folder, from one of `folders`, or from here."""
    starts, boxes = [file.parent, *folders, Path()], {}
    for path, box in read_boxes(file).items():
        meant = next((start / path for start in starts if (start / path).exists()), file.parent / path)
        boxes[meant.resolve()] = box
    names = [name for image in images if (name := path_of(main_picture(image))) is not None]
    if len(names) < len(images):
        raise PadError(f"{file} lists boxes by path, and arrays have none. Give a list with one box for each image.")
    found = [boxes.get(Path(name).resolve()) for name in names]
    lacking = [name for name, box in zip(names, found, strict=True) if box is None]
    if lacking and len(lacking) == len(names):
        raise PadError(f"No path in {file} is one of these images. They should read like '{names[0]}'.")
    if lacking:
        log.warning(f"{file} has no row for these, so they count as having no face: {first_few(lacking)}.")
    return [_boxes_in(cell or "") for cell in found]


def _rows_of(manifest: Manifest) -> tuple[list[Listed], Flags]:
    """The images and clips, and which are attacks."""
    for note in manifest.notes:
        log.warning(note)
    rows = manifest.samples
    files, boxed = ImageFiles(rows, margin=0), has(rows, "box")
    listed = [Listed(files.pictures(row), _boxes_in(cell) if boxed else None) for row, cell in enumerate(files.boxes)]
    return listed, attack_flags(rows)


def _boxes_in(cell: str) -> list[GivenBox]:
    return [box] if (box := box_in(cell)) else []
