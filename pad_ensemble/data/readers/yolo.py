"""YOLO's layout: `images/` beside `labels/`, with a line of `class cx cy w h` in 0-1 for each face."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from pad_ensemble.core.errors import PadError, cause_of, first_few
from pad_ensemble.data.labels import code_of, is_coded, read_labels
from pad_ensemble.data.locating import nearby_folders
from pad_ensemble.data.manifest import Manifest, ReadOptions, resolved_paths
from pad_ensemble.data.tables import WHOLE_LINE, read_list
from pad_ensemble.data.words import class_named_in, split_named_in
from pad_ensemble.imaging.folders import image_files

# Shares become cells of a grid this fine. Files round them, so a little is added before boxes are truncated to pixels.
GRID, ROUNDING = 1_000_000, 10
LANDMARK_COUNTS, NO_LANDMARK = {5, 6, 21, 68, 98, 106}, -1
NAMES_FILES = ("data.yaml", "dataset.yaml", "data.yml", "dataset.yml", "classes.txt", "labels/classes.txt", "obj.names")


def recognises(source: Path) -> bool:
    return bool(_folders(source))


def read(source: Path, options: ReadOptions) -> Manifest:
    images = [
        (folder, image.relative_to(folder / "images"))
        for folder in _folders(source)
        for image in image_files(folder / "images")
    ]
    faces_by_image = [_faces((folder / "labels" / within).with_suffix(".txt")) for folder, within in images]
    has_landmarks = _have_landmarks([values for faces in faces_by_image for _, values in faces])
    rows, faceless = [], []
    for (folder, within), faces in zip(images, faces_by_image, strict=True):
        name = (folder / "images" / within).relative_to(source).as_posix()
        splits = (split_named_in(each) for each in (*within.parts[:-1], folder.absolute().name))
        split = next(filter(None, splits), options.split or "train")
        if not faces and split in ("train", "val"):
            faceless.append(name)
            continue
        boxes = [(code, _box(values[:4] if has_landmarks else values)) for code, values in faces]
        for number, (code, box) in enumerate(boxes or [("", "")], start=1):
            rows.append([name if len(faces) < 2 else f"{name}#{number}", name, split, code, box])
    if not rows:
        raise PadError(f"No image under {source} has a face in a file of the same name under labels.")
    samples = pd.DataFrame(rows, columns=["id", "path", "split", "class", "box"], dtype=str)
    samples["path"], codes = resolved_paths(samples["path"], source), samples.pop("class")
    notes = [f"{len(faceless):,} images have no face in labels, and are left out: {first_few(faceless)}."]
    labels = _labels(codes, source, options) if options.labelled else {}
    return Manifest(samples.assign(**labels), notes=notes if faceless else [])


def _folders(source: Path) -> list[Path]:
    """Those that hold `images` beside a `labels` with text files."""
    pairs = [folder for folder in nearby_folders(source) if (folder / "images").is_dir()]
    return [folder for folder in pairs if any(folder.glob("labels/**/*.txt"))]


def _faces(file: Path) -> list[tuple[str, list[float]]]:
    """The class of each, and its box or outline."""
    faces = []
    lines = file.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines() if file.exists() else []
    for number, cells in enumerate(map(bytes.split, lines), start=1):
        try:
            faces += [(str(int(cells[0])), _shares(list(map(float, cells[1:]))))] if cells else []
        except ValueError:
            raise PadError(f"{file}, line {number} should read 'class cx cy w h', the last four in 0 to 1.") from None
    return faces


def _shares(values: list[float]) -> list[float]:
    """A box may have a detector's confidence after it, or a pose's points, each with a visibility of 0, 1 or 2."""
    is_pose = len(values) > 6 and len(values) % 3 == 1 and {0, 1, 2}.issuperset(values[6::3])
    values = values[:4] if is_pose or len(values) == 5 or NO_LANDMARK in values[4:] else values
    if len(values) < 4 or len(values) % 2 or not all(-0.5 <= each <= 1.5 for each in values):
        raise ValueError
    return values


def _have_landmarks(faces: list[list[float]]) -> bool:
    """A box with landmarks reads just like an outline. But they are as many in every face, and lie within its box."""
    longer = [values for values in faces if len(values) > 4]
    if len(counts := {len(values) // 2 - 2 for values in longer}) != 1 or not counts <= LANDMARK_COUNTS:
        return False
    pairs = np.reshape(longer, (len(longer), -1, 2))
    centres, extents, points = pairs[:, :1], pairs[:, 1:2], pairs[:, 2:]
    return bool(np.mean(np.abs(points - centres) <= extents / 2) > 0.9)


def _box(values: list[float]) -> str:
    """An outline gives the box around it."""
    pairs = np.reshape(values, (-1, 2))
    start, extent = (
        (pairs[0] - pairs[1] / 2, pairs[1]) if len(pairs) == 2 else (pairs.min(axis=0), np.ptp(pairs, axis=0))
    )
    return " ".join(str(int(share * GRID) + ROUNDING) for share in (*start, *extent)) + f" {GRID}"


def _labels(codes: pd.Series, source: Path, options: ReadOptions) -> pd.DataFrame:
    names, live = _class_names(source), options.live_label
    if not names:
        return read_labels(codes, source, live)
    if strange := sorted(set(codes) - {"", *names}):
        raise PadError(f"{source} names {len(names)} classes, and its labels also have {first_few(strange)}.")
    if live is not None and is_coded(live):
        by_number = names.get(code_of(live), live)
        if code_of(by_number) != code_of(live) and code_of(live) in map(code_of, names.values()):
            raise PadError(
                f"In {source}, {live} is the name of one class and the number of another, which is named {by_number}. "
                "Name the classes live and attack there."
            )
        live = by_number
        if class_named_in(str(live)) == "attack":
            raise PadError(f"{source} calls class {options.live_label} {live}, so that cannot be the live one.")
    return read_labels(codes.map(names | {"": ""}), source, live)


def _class_names(source: Path) -> dict[str, str]:
    folders = [*nearby_folders(source), source.absolute().parent]
    file = next((folder / name for folder in folders for name in NAMES_FILES if (folder / name).is_file()), None)
    if file is None:
        return {}
    if file.suffix not in (".yaml", ".yml"):
        return {str(code): name for code, name in enumerate(read_list(file, WHOLE_LINE)[0])}
    try:
        names = yaml.load(file.read_bytes(), yaml.BaseLoader)["names"]
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise PadError(f"{file} should list the classes under 'names' ({cause_of(error)}).") from None
    return {str(code): str(name) for code, name in (names.items() if isinstance(names, dict) else enumerate(names))}
