"""The pixel store: each image decoded once, kept lossless at native size, and memory-mapped by all members.

A store is a folder with `pixels.bin`, the images end to end, and `index.safetensors`, which has for each plane one row
of `FIELDS` per sample. Without `pixels.bin`, images are decoded from their files whenever they are asked for.
"""

import hashlib
import mmap
import os
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy

from pad_ensemble.datasets.faces import TIGHT, Box, Face, Pixels
from pad_ensemble.datasets.images import UnreadableImage, read_faces
from pad_ensemble.datasets.manifest import PLANE_COLUMNS, column, has
from pad_ensemble.errors import PadError
from pad_ensemble.metrics import Codes, Flags
from pad_ensemble.progress import progress_bar
from pad_ensemble.threads import prefetched

FIELDS = ("offset", "height", "width", "bytes_per_value", "left", "top", "right", "bottom", "digest")
PIXELS_FILE, INDEX_FILE = "pixels.bin", "index.safetensors"
# Left free for weights and checkpoints.
RESERVED_BYTES = 2 << 30
SAMPLES_PER_TASK = 16
VALUE_TYPES: dict[int, np.dtype[np.generic]] = {1: np.dtype(np.uint8), 2: np.dtype("<u2")}


class ImageFiles:
    """The faces of a manifest's rows, decoded from their files."""

    def __init__(self, samples: pd.DataFrame, margin: float) -> None:
        self.paths = {plane: samples[name].tolist() for plane, name in PLANE_COLUMNS.items() if has(samples, name)}
        self.boxes, self.frames = column(samples, "box").tolist(), column(samples, "frame").tolist()
        self.margin = margin

    def faces(self, row: int, planes: Collection[str]) -> dict[str, Face]:
        paths = {plane: listed[row] for plane, listed in self.paths.items()}
        wanted = {plane: path for plane, path in paths.items() if plane in planes or path == paths["rgb"]}
        return read_faces(wanted, self.boxes[row], self.frames[row], self.margin)


class PixelStore:
    def __init__(self, folder: Path, samples: pd.DataFrame, margin: float) -> None:
        self.index: dict[str, Codes] = safetensors.numpy.load_file(folder / INDEX_FILE)
        self.files: ImageFiles | None = None
        if (folder / PIXELS_FILE).exists():
            with (folder / PIXELS_FILE).open("rb") as file:
                self.bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        else:
            self.files = ImageFiles(samples, margin)

    def __len__(self) -> int:
        return len(self.index["rgb"])

    def field(self, plane: str, name: str) -> Codes:
        return self.index[plane][:, FIELDS.index(name)]

    def holds(self, plane: str) -> Flags:
        """Which samples have this plane. An unreadable sample has none."""
        return self.field(plane, "height") > 0 if plane in self.index else np.zeros(len(self), dtype=bool)

    def faces(self, row: int, planes: Collection[str]) -> dict[str, Face]:
        """Those of `planes` that the sample has."""
        if self.files:
            return self._decoded(self.files, row, planes)
        faces = {}
        for plane in planes:
            offset, height, width, value_bytes, left, top, right, bottom, _ = self.index[plane][row].tolist()
            if height:
                pixels: Pixels = np.ndarray((height, width, 3), VALUE_TYPES[value_bytes], self.bytes, offset)
                faces[plane] = Face(pixels, Box(left, top, right, bottom) if right else None)
        return faces

    def _decoded(self, files: ImageFiles, row: int, planes: Collection[str]) -> dict[str, Face]:
        faces = files.faces(row, planes)
        for plane, face in faces.items():
            if _digest(np.ascontiguousarray(face.pixels)) != self.field(plane, "digest")[row]:
                raise PadError(f"{files.paths[plane][row]} has changed since it was prepared. Run prepare again.")
        return faces


@dataclass(frozen=True)
class Decoded:
    """What came of decoding a split: the index, and the reason for each row that could not be read."""

    index: dict[str, Codes]
    problems: dict[int, str]
    stored: bool

    def keeping(self, rows: Flags) -> "Decoded":
        return Decoded({plane: entries[rows] for plane, entries in self.index.items()}, {}, self.stored)

    def contents(self) -> dict[str, Codes]:
        """What each image and its box are, wherever and whether they are stored."""
        return {plane: entries[:, 1:] for plane, entries in self.index.items() if entries.any()}

    def has_context(self) -> bool:
        """Whether most images reach well beyond their box."""
        rgb = dict(zip(FIELDS, self.index["rgb"].T, strict=True))
        in_box = (rgb["right"] - rgb["left"]) * (rgb["bottom"] - rgb["top"])
        return bool(np.mean((in_box > 0) & (in_box < TIGHT * rgb["height"] * rgb["width"])) > 0.5)

    def index_bytes(self) -> bytes:
        return safetensors.numpy.save(self.index)


def decode_into(folder: Path, samples: pd.DataFrame, margin: float, what: str, store: bool = True) -> Decoded:
    """Decode every sample, and write the pixels unless the disk has too little room for them."""
    files = ImageFiles(samples, margin)
    index = {plane: np.zeros((len(samples), len(FIELDS)), dtype=np.int64) for plane in files.paths}
    problems: dict[int, str] = {}

    def decode(rows: range) -> tuple[range, list[tuple[int, str, Pixels]]]:
        images = []
        for row in rows:
            try:
                faces = files.faces(row, index)
            except UnreadableImage as problem:
                problems[row] = str(problem)
                continue
            for plane, face in faces.items():
                pixels = np.ascontiguousarray(face.pixels)
                box = face.box or (0, 0, 0, 0)
                index[plane][row, 1:] = *pixels.shape[:2], pixels.itemsize, *box, _digest(pixels)
                images.append((row, plane, pixels))
        return rows, images

    everything = range(len(samples))
    tasks = (everything[start : start + SAMPLES_PER_TASK] for start in everything[::SAMPLES_PER_TASK])
    with (folder / PIXELS_FILE).open("wb") as file, progress_bar(what, len(samples), "image") as bar:
        for rows, images in prefetched(decode, tasks):
            if store:
                coming = sum(pixels.nbytes for _, _, pixels in images)
                expected = (file.tell() + coming) / rows.stop * (len(samples) - rows.stop) + coming
                store = expected + RESERVED_BYTES < shutil.disk_usage(folder).free
            for row, plane, pixels in images if store else ():
                index[plane][row, 0] = file.tell()
                file.write(pixels.data)
            bar.update(len(rows))
        file.flush()
        os.fsync(file.fileno())
    if not store:
        (folder / PIXELS_FILE).unlink()
    return Decoded(index, dict(sorted(problems.items())), store)


def _digest(pixels: Pixels) -> int:
    return int.from_bytes(hashlib.sha256(pixels.data).digest()[:8], signed=True)
