"""The manifest: what every reader returns. One row per sample, every cell text, "" where a thing is not known.

| column | holds |
|---|---|
| id | the name that a submission uses; unique within its split |
| path, depth, ir | the absolute path of each image modality; with a slash at its end, of a folder of frames |
| frame | the frame number, where `path` is a video |
| label | `live` or `attack` |
| split | `train`, `val` or the name of a test split |
| subject, video | the groups that samples belong to |
| domain, fold | the camera or data set of a sample, and its place in the user's own folds |
| clip | where `prepare` took this frame from a clip that is one sample, that sample's id |
| box | the face as `x y w h` in pixels, or as `x y w h grid` on a square grid laid over the image |
| attack_type, illumination, device | the classes of an attack |
| attributes | one 0 or 1 per attribute |
| depth_map, reflection_map | the absolute path of a target map that covers the whole image |
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from pad_ensemble.core.arrays import Flags, Words
from pad_ensemble.data.labels import LiveLabel
from pad_ensemble.imaging.boxes import GivenBox
from pad_ensemble.metrics import Metric

MODALITY_COLUMNS = {
    "rgb": "path",
    "depth": "depth",
    "ir": "ir",
    "depth_map": "depth_map",
    "reflection_map": "reflection_map",
}
CLASS_COLUMNS = ("attack_type", "illumination", "device")
TARGET_COLUMNS = ("label", *CLASS_COLUMNS, "attributes")
LABEL_COLUMNS = (*TARGET_COLUMNS, "subject", "video", "domain", "fold")
COLUMNS = ("id", *MODALITY_COLUMNS.values(), "frame", "clip", "box", "split", *LABEL_COLUMNS)


@dataclass(frozen=True)
class ReadOptions:
    protocol: str | None = None
    # The code or the name of the live class, where the files do not say.
    live_label: LiveLabel | None = None
    # The folder that relative paths start from, where it is not the list's own.
    root: Path | None = None
    frames_per_video: int = 8
    # For a column of ours, the name that it has in the table, as in {"label": "target"}.
    columns: Mapping[str, str] = field(default_factory=dict)
    # The split that the source is wanted as, which tells apart folders that hold files of the same names.
    split: str = ""
    # False passes over any labels, and so needs no word on what they mean.
    labelled: bool = True


@dataclass(frozen=True)
class Manifest:
    """`samples` needs `id` and `path`. A known data set also brings its metric and its crop margin."""

    samples: pd.DataFrame
    metric: Metric | None = None
    margin: float | None = None
    notes: list[str] = field(default_factory=list)
    # Whether images without a box are known to be face crops.
    cropped: bool = False
    # What to tell the user if samples lack the labels that they need.
    how_to_label: str = ""
    # For a column of labels that holds 0 and 1: its name, and the class of 1.
    class_of_one: dict[str, str] = field(default_factory=dict)


def column(samples: pd.DataFrame, name: str) -> pd.Series:
    """A column that is not there reads as all unknown."""
    return samples[name] if name in samples else pd.Series("", index=samples.index, name=name, dtype=str)


def has(samples: pd.DataFrame, name: str) -> bool:
    return name in samples and bool((samples[name] != "").any())


def box_in(cell: str) -> GivenBox | None:
    """A cell of the column `box`."""
    return GivenBox(*(int(float(number)) for number in cell.split())) if cell else None


def attack_flags(samples: pd.DataFrame) -> Flags:
    return (column(samples, "label") == "attack").to_numpy(dtype=bool)


def attack_types(samples: pd.DataFrame) -> Words | None:
    return samples["attack_type"].to_numpy(dtype=str) if has(samples, "attack_type") else None


def resolved_paths(cells: pd.Series, root: Path) -> pd.Series:
    """Paths as lists give them (relative or absolute, with either slash), made absolute."""
    paths = cells.str.replace("\\", "/", regex=False)
    as_given = (paths == "") | paths.str.match(r"/|[A-Za-z]:/")
    return paths.where(as_given, root.resolve().as_posix() + "/" + paths)
