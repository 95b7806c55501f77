"""A store with more of the frame around each face, for a member that needs it.

It lies beside the store that `prepare` made, by which rows are still known. So widening outdates nothing.
"""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.files import write_bytes
from pad_ensemble.data.decoding import decode_into
from pad_ensemble.data.store import INDEX_FILE, PIXELS_FILE, PixelStore, Store
from pad_ensemble.imaging.faces import Face


class WidenedStore(Store):
    def __init__(self, prepared: PixelStore, folder: Path, samples: pd.DataFrame, margin: float) -> None:
        self.index, self.whole_images = prepared.index, prepared.whole_images
        self.wider = PixelStore(folder, samples, margin, stored=(folder / PIXELS_FILE).exists())

    def faces(self, row: int, modalities: Collection[str]) -> dict[str, Face]:
        return self.wider.faces(row, modalities)


def widen(prepared: PixelStore, folder: Path, samples: pd.DataFrame, margin: float, split: str) -> None:
    """Decodes the files again. The index is written last, and shows that the store is whole."""
    folder.mkdir(exist_ok=True)
    decoded = decode_into(folder, samples, margin, split, store=not prepared.files, earlier=lambda row: None)
    if (changed := prepared.holds("rgb") & (decoded.digests != prepared.whole_images)).any():
        raise PadError(
            f"A member needs more of each frame than was stored of {split}, and {changed.sum():,} of its files are "
            f"gone or changed: {first_few(samples['path'][changed], 3)}. Put them back, or run prepare again."
        )
    write_bytes(folder / INDEX_FILE, decoded.index_bytes(keys=np.empty(0, dtype=np.int64)))
