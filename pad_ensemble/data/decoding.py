"""Filling a pixel store from a manifest's files."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Codes, Flags
from pad_ensemble.core.checksums import arrays_to_bytes
from pad_ensemble.core.errors import UnreadableImage
from pad_ensemble.core.progress import progress_bar
from pad_ensemble.core.threads import prefetched
from pad_ensemble.data.image_files import ImageFiles
from pad_ensemble.data.store import (
    FIELDS,
    KEYS,
    PIXELS_FILE,
    SIZES,
    WHOLE_IMAGES,
    has_context,
    pixel_digest,
)
from pad_ensemble.imaging.faces import Face, Pixels

# Left free for weights and checkpoints.
RESERVED_BYTES = 2 << 30
SAMPLES_PER_TASK = 16


class DecodedRow(NamedTuple):
    faces: dict[str, Face]
    # Of the whole image. The digest is None where the face is the whole image.
    digest: int | None
    height_and_width: Sequence[int]


@dataclass(frozen=True)
class Decoded:
    """What came of decoding a split: the index, and the reason for each row that could not be read."""

    index: dict[str, Codes]
    # Of each whole image: its digest, and its height and width.
    digests: Codes
    sizes: Codes
    problems: dict[int, str]
    stored: bool

    @property
    def is_readable(self) -> Flags:
        return self.sizes[:, 0] > 0

    @property
    def has_box(self) -> Flags:
        return self.index["rgb"][:, FIELDS.index("right")] > 0

    def keeping(self, rows: Flags) -> Self:
        index = {modality: entries[rows] for modality, entries in self.index.items()}
        return replace(self, index=index, digests=self.digests[rows], sizes=self.sizes[rows], problems={})

    def has_context(self) -> bool:
        """Whether most of what is stored reaches well beyond its box."""
        return has_context(self.index["rgb"], self.index["rgb"][:, [FIELDS.index("height"), FIELDS.index("width")]])

    def index_bytes(self, keys: Codes) -> bytes:
        return arrays_to_bytes(self.index | {WHOLE_IMAGES: self.digests, SIZES: self.sizes, KEYS: keys})


def decode_into(
    folder: Path,
    samples: pd.DataFrame,
    margin: float,
    what: str,
    store: bool,
    earlier: Callable[[int], DecodedRow | None],
) -> Decoded:
    """Write every row's pixels, unless the disk has too little room. Only those that `earlier` lacks are decoded."""
    files = ImageFiles(samples, margin)
    index = {modality: np.zeros((len(samples), len(FIELDS)), dtype=np.int64) for modality in files.paths}
    digests, sizes = np.zeros(len(samples), dtype=np.int64), np.zeros((len(samples), 2), dtype=np.int64)
    problems: dict[int, str] = {}

    def decode(rows: range) -> tuple[range, list[tuple[int, str, Pixels]]]:
        images = []
        for row in rows:
            try:
                faces, digest, sizes[row] = earlier(row) or _decoded(files, row)
            except UnreadableImage as problem:
                problems[row] = str(problem)
                continue
            for modality, face in faces.items():
                pixels = np.ascontiguousarray(face.pixels)
                box = face.box or (0, 0, 0, 0)
                index[modality][row, 1:] = *pixels.shape[:2], pixels.itemsize, *box, pixel_digest(pixels)
                images.append((row, modality, pixels))
            digests[row] = index["rgb"][row, -1] if digest is None else digest
        return rows, images

    everything = range(len(samples))
    tasks = (everything[start : start + SAMPLES_PER_TASK] for start in everything[::SAMPLES_PER_TASK])
    with (folder / PIXELS_FILE).open("wb") as file, progress_bar(what, len(samples), "image") as bar:
        for rows, images in prefetched(decode, tasks):
            if store:
                coming = sum(pixels.nbytes for _, _, pixels in images)
                expected = (file.tell() + coming) / rows.stop * (len(samples) - rows.stop) + coming
                store = expected + RESERVED_BYTES < shutil.disk_usage(folder).free
            for row, modality, pixels in images if store else ():
                index[modality][row, 0] = file.tell()
                file.write(pixels.data)
            bar.update(len(rows))
        file.flush()
        os.fsync(file.fileno())
    if not store:
        (folder / PIXELS_FILE).unlink()
    return Decoded(index, digests, sizes, dict(sorted(problems.items())), store)


def _decoded(files: ImageFiles, row: int) -> DecodedRow:
    frames = files.whole_images(row, files.paths)
    faces = files.cut(row, frames)
    return DecodedRow(faces, pixel_digest(frames["rgb"]) if faces["rgb"].box else None, frames["rgb"].shape[:2])
