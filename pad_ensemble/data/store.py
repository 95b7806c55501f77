"""The pixel store: each image decoded once, kept lossless at native size, and memory-mapped by all members.

A store is a folder with `pixels.bin`, the images end to end, and `index.safetensors`, which has for each modality a row
of `FIELDS` per image. Without `pixels.bin`, images are decoded from their files whenever they are asked for.
"""

import hashlib
import mmap
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Codes, Flags
from pad_ensemble.core.checksums import read_arrays
from pad_ensemble.core.errors import DamagedFile, PadError
from pad_ensemble.data.image_files import ImageFiles
from pad_ensemble.imaging.faces import TIGHT, Box, Face, Pixels

FIELDS = ("offset", "height", "width", "bytes_per_value", "left", "top", "right", "bottom", "digest")
PIXELS_FILE, INDEX_FILE = "pixels.bin", "index.safetensors"
# Further entries of the index. For each whole image: its digest, which is the same however the face is cut from it; its
# height and width; and the key of the files and the box that it was decoded from.
WHOLE_IMAGES, SIZES, KEYS = "whole_images", "sizes", "keys"
VALUE_TYPES: dict[int, np.dtype[np.generic]] = {1: np.dtype(np.uint8), 2: np.dtype("<u2")}
REPAIR = "Run prepare again, as before: nothing needs retraining."


class Store(ABC):
    """Faces by row, and what is known of them without a look at their pixels."""

    index: dict[str, Codes]
    whole_images: Codes
    decodes_on_the_fly = False

    @abstractmethod
    def faces(self, row: int, modalities: Collection[str]) -> dict[str, Face]:
        """Those of `modalities` that the row has."""

    def __len__(self) -> int:
        return len(self.index["rgb"])

    def field(self, modality: str, name: str) -> Codes:
        return self.index[modality][:, FIELDS.index(name)]

    def holds(self, modality: str) -> Flags:
        """Which samples have this modality. An unreadable sample has none."""
        return self.field(modality, "height") > 0 if modality in self.index else np.zeros(len(self), dtype=bool)

    def among(self, digests: Codes) -> Flags:
        """Which rows are images that these digests are of."""
        return np.asarray(np.isin(self.digests(), digests).any(axis=1))

    def bit_depth(self, modality: str, what: str) -> int:
        depths = np.unique(self.field(modality, "bytes_per_value")[self.holds(modality)])
        if len(depths) > 1:
            raise PadError(f"The {modality} images of {what} are a mix of 8 and 16 bits. Save them all the same way.")
        return 8 * int(depths[0])

    def digests(self) -> Codes:
        """Two for each sample, of its whole image and of its stored face. Samples that share either are the same."""
        return np.column_stack([self.whole_images, self.field("rgb", "digest")])


class PixelStore(Store):
    def __init__(self, folder: Path, samples: pd.DataFrame, margin: float, stored: bool) -> None:
        self.index = read_arrays(folder / INDEX_FILE, REPAIR)[0]
        self.whole_images = self.index.pop(WHOLE_IMAGES)
        self.sizes, self.keys = self.index.pop(SIZES, None), self.index.pop(KEYS, None)
        self.file = folder / PIXELS_FILE
        self.files, self.decodes_on_the_fly = None if stored else ImageFiles(samples, margin), not stored
        # Each image is compared with its digest the first time that it is read.
        self.unchecked = {modality: bytearray([True]) * len(self) for modality in self.index}
        if stored:
            if not self.file.is_file() or self.file.stat().st_size < self._stored_bytes():
                raise DamagedFile(f"{self.file} is damaged or missing. {REPAIR}")
            with self.file.open("rb") as file:
                self.bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def faces(self, row: int, modalities: Collection[str]) -> dict[str, Face]:
        if self.files:
            return self._decoded(self.files, row, modalities)
        faces = {}
        for modality in modalities:
            offset, height, width, value_bytes, left, top, right, bottom, digest = self.index[modality][row].tolist()
            if height:
                pixels: Pixels = np.ndarray((height, width, 3), VALUE_TYPES[value_bytes], self.bytes, offset)
                if self.unchecked[modality][row]:
                    if pixel_digest(pixels) != digest:
                        raise DamagedFile(f"{self.file} is damaged. {REPAIR}")
                    self.unchecked[modality][row] = False
                faces[modality] = Face(pixels, Box(left, top, right, bottom) if right else None)
        return faces

    def has_whole_frames(self) -> bool:
        """Whether most of the files reach well beyond their box, however much of that is stored."""
        return self.sizes is not None and has_context(self.index["rgb"], self.sizes)

    def check(self) -> None:
        """Reads every stored image, which raises if one is damaged."""
        for row in () if self.files else range(len(self)):
            self.faces(row, self.index)

    def _decoded(self, files: ImageFiles, row: int, modalities: Collection[str]) -> dict[str, Face]:
        faces = files.faces(row, modalities)
        for modality, face in faces.items():
            if pixel_digest(face.pixels) != self.field(modality, "digest")[row]:
                raise PadError(f"{files.paths[modality][row]} has changed since it was prepared. Run prepare again.")
        return faces

    def _stored_bytes(self) -> int:
        def end(modality: str) -> int:
            offset, height, width, value_bytes = self.index[modality][:, :4].T
            return int((offset + 3 * height * width * value_bytes).max())

        return max(map(end, self.index))


class JoinedStore(Store):
    """Several stores end to end, or some of those rows."""

    def __init__(self, stores: Sequence[Store], rows: Codes | None = None) -> None:
        chosen = slice(None) if rows is None else rows
        self.stores, lengths = stores, list(map(len, stores))
        self.store_of_row = np.repeat(np.arange(len(stores)), lengths)[chosen]
        self.row_in_store = np.concatenate([np.arange(length) for length in lengths])[chosen]
        self.whole_images = np.concatenate([store.whole_images for store in stores])[chosen]
        self.index, self.decodes_on_the_fly = {}, any(store.decodes_on_the_fly for store in stores)
        for modality in dict.fromkeys(modality for store in stores for modality in store.index):
            entries = [store.index.get(modality, np.zeros_like(store.index["rgb"])) for store in stores]
            self.index[modality] = np.concatenate(entries)[chosen]

    def faces(self, row: int, modalities: Collection[str]) -> dict[str, Face]:
        store = self.stores[self.store_of_row[row]]
        return store.faces(int(self.row_in_store[row]), [each for each in modalities if each in store.index])


def has_context(entries: Codes, sizes: Codes) -> bool:
    """Whether most images of these heights and widths reach well beyond their box in the index."""
    fields = dict(zip(FIELDS, entries.T, strict=True))
    in_box = (fields["right"] - fields["left"]) * (fields["bottom"] - fields["top"])
    return bool(np.mean((in_box > 0) & (in_box < TIGHT * sizes.prod(axis=1))) > 0.5)


def pixel_digest(pixels: Pixels) -> int:
    return int.from_bytes(hashlib.sha256(np.ascontiguousarray(pixels).data).digest()[:8], signed=True)
