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
NAMES_FILES = ("data.yaml", "dataset.yaml", "data.yml", "classes.txt", "labels/classes.txt", "obj.names")


def recognises(source: Path) -> bool:
    return bool(_folders(source))


def read(source: Path, options: ReadOptions) -> Manifest:
    rows, faceless = [], []
    for folder in _folders(source):
        for image in image_files(folder / "images"):
            name, within = image.relative_to(source).as_posix(), image.relative_to(folder / "images")
            faces = _faces((folder / "labels" / within).with_suffix(".txt"))
            splits = (split_named_in(each) for each in (*within.parts[:-1], folder.absolute().name))
            split = next(filter(None, splits), options.split or "train")
            if not faces and split in ("train", "val"):
                faceless.append(name)
                continue
            for number, (code, box) in enumerate(faces or [("", "")], start=1):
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


def _faces(file: Path) -> list[tuple[str, str]]:
    """The class and the box of each. An outline gives the box around it."""
    faces = []
    lines = file.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines() if file.exists() else []
    for number, cells in enumerate(map(bytes.split, lines), start=1):
        try:
            faces += [(str(int(cells[0])), _box(np.array(cells[1:], dtype=float)))] if cells else []
        except ValueError:
            raise PadError(f"{file}, line {number} should read 'class cx cy w h', the last four in 0 to 1.") from None
    return faces


def _box(values: np.ndarray) -> str:
    if len(values) < 4 or not (np.abs(values - 0.5) <= 1).all():
        raise ValueError
    if len(values) <= 5:  # A fifth is a detector's confidence.
        start, extent = values[:2] - values[2:4] / 2, values[2:4]
    else:
        start, extent = values.reshape(-1, 2).min(axis=0), np.ptp(values.reshape(-1, 2), axis=0)
    return " ".join(str(int(share * GRID) + ROUNDING) for share in (*start, *extent)) + f" {GRID}"


def _labels(codes: pd.Series, source: Path, options: ReadOptions) -> pd.DataFrame:
    names, live = _class_names(source), options.live_label
    if not names:
        return read_labels(codes, source, live)
    if strange := sorted(set(codes) - {"", *names}):
        raise PadError(f"{source} names {len(names)} classes, and its labels also have {first_few(strange)}.")
    if live is not None and is_coded(live):
        live = names.get(code_of(live), live)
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
