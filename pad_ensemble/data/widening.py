"""More of the frame around each face, for a member that needs it.

A wider store lies beside the store that `prepare` made, by which rows are still known. So widening outdates nothing.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from pad_ensemble.core.errors import PadError, UnreadableImage, first_few
from pad_ensemble.core.files import write_bytes
from pad_ensemble.data.decoding import decode_into
from pad_ensemble.data.image_files import ImageFiles
from pad_ensemble.data.store import INDEX_FILE, PIXELS_FILE, PixelStore, Store, pixel_digest
from pad_ensemble.imaging.faces import Face


class WidenedStore(Store):
    def __init__(self, prepared: PixelStore, folder: Path, samples: pd.DataFrame, margin: float) -> None:
        self.index, self.whole_images = prepared.index, prepared.whole_images
        self.wider = PixelStore(folder, samples, margin, stored=(folder / PIXELS_FILE).exists())
        self.decodes_on_the_fly = self.wider.decodes_on_the_fly

    def faces(self, row: int, modalities: Collection[str]) -> dict[str, Face]:
        return self.wider.faces(row, modalities)


class WholeFrames(Store):
    """The same from the files, for work that looks at each face once and so would only fill the disk."""

    def __init__(self, prepared: PixelStore, samples: pd.DataFrame, margin: float, split: str) -> None:
        self.index, self.whole_images = prepared.index, prepared.whole_images
        self.files, self.split = ImageFiles(samples, margin), split

    def faces(self, row: int, modalities: Collection[str]) -> dict[str, Face]:
        with suppress(UnreadableImage):
            frames = self.files.whole_images(row, modalities)
            if pixel_digest(frames["rgb"]) == self.whole_images[row]:
                return self.files.cut(row, frames)
        raise _not_as_prepared(self.split, [self.files.paths["rgb"][row]])


def widen(prepared: PixelStore, folder: Path, samples: pd.DataFrame, margin: float, split: str) -> None:
    """Decodes the files again. The index is written last, and shows that the store is whole."""
    folder.mkdir(exist_ok=True)
    decoded = decode_into(folder, samples, margin, split, store=not prepared.files, earlier=lambda row: None)
    if (changed := prepared.holds("rgb") & (decoded.digests != prepared.whole_images)).any():
        raise _not_as_prepared(split, samples["path"][changed])
    write_bytes(folder / INDEX_FILE, decoded.index_bytes(keys=np.empty(0, dtype=np.int64)))


def _not_as_prepared(split: str, paths: Iterable[str]) -> PadError:
    return PadError(
        f"A member needs more of each frame than was stored of {split}, and these files are gone or changed: "
        f"{first_few(paths, 3)}. Put them back, or run prepare again."
    )
