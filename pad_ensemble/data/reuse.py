"""Finding the rows that were decoded before, so that a new val or a corrected label costs no decoding."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Codes, Flags
from pad_ensemble.core.errors import DamagedFile
from pad_ensemble.data.decoding import Decoded, DecodedRow
from pad_ensemble.data.manifest import MODALITY_COLUMNS, column, has
from pad_ensemble.data.store import PIXELS_FILE, PixelStore


def row_keys(rows: pd.DataFrame, margin: float, detector: str) -> Codes:
    """Equal keys mean equal pixels: the same files, unchanged, cut by the same box or searched by the same detector."""
    paths, boxes = [name for name in MODALITY_COLUMNS.values() if has(rows, name)], column(rows, "box")
    facts = {name: rows[name].to_numpy() for name in paths} | {
        "frame": column(rows, "frame").to_numpy(),
        "box": boxes.replace("", detector).to_numpy(),
        "margin": np.where((boxes != "") | bool(detector), float(margin), 0.0),
    }
    for name in paths:
        facts |= {f"{name} {place}": each for place, each in enumerate(_sizes_and_dates(rows[name].tolist()).T)}
    return pd.util.hash_pandas_object(pd.DataFrame(facts), index=False, categorize=False).to_numpy().view(np.int64)


class EarlierRows:
    """What some stores hold of the rows with these keys."""

    def __init__(self, stores: Sequence[tuple[PixelStore, pd.DataFrame]], keys: Codes) -> None:
        self.stores = stores
        self.store_of_row, self.row_in_store = np.full((2, len(keys)), -1)
        for place, (store, _) in enumerate(stores):
            if store.keys is not None:
                readable = np.flatnonzero(store.holds("rgb"))
                known, firsts = np.unique(store.keys[readable], return_index=True)
                found = pd.Index(known).get_indexer(keys)
                self.store_of_row[found >= 0], self.row_in_store[found >= 0] = (
                    place,
                    readable[firsts[found[found >= 0]]],
                )

    @property
    def found(self) -> Flags:
        return self.store_of_row >= 0

    def boxes(self) -> list[str]:
        """Each row's box as it was stored, or "" where it was not."""
        cells = [column(rows, "box").tolist() for _, rows in self.stores]
        return [
            cells[place][row] if place >= 0 else ""
            for place, row in zip(self.store_of_row, self.row_in_store, strict=True)
        ]

    def decoded(self, row: int) -> DecodedRow | None:
        """None where the row is new, or its pixels were not stored or are damaged."""
        if self.store_of_row[row] < 0:
            return None
        store, there = self.stores[self.store_of_row[row]][0], int(self.row_in_store[row])
        if store.files or store.sizes is None:
            return None
        with suppress(DamagedFile):
            return DecodedRow(
                store.faces(there, store.index), int(store.whole_images[there]), store.sizes[there].tolist()
            )
        return None

    def linked_into(self, folder: Path, stored: bool) -> Decoded | None:
        """Where these are the very rows of one store, its file gets a second name, and no pixel is even copied."""
        if not self.found.all() or np.ptp(self.store_of_row):
            return None
        store, rows = self.stores[self.store_of_row[0]][0], self.row_in_store
        if store.sizes is None or len(np.unique(rows)) < len(store) or stored == bool(store.files):
            return None
        with suppress(DamagedFile, OSError):  # Not every file system has hard links.
            store.check()
            if stored:
                (folder / PIXELS_FILE).hardlink_to(store.file)
            index = {modality: entries[rows] for modality, entries in store.index.items()}
            return Decoded(index, store.whole_images[rows], store.sizes[rows], {}, stored)
        return None


def _sizes_and_dates(paths: Sequence[str]) -> Codes:
    facts = np.zeros((len(paths), 3), dtype=np.int64)
    for row, path in enumerate(paths):
        try:
            status = os.stat(path)  # noqa: PTH116 (a Path for each of half a million files takes seconds)
        except OSError, ValueError:
            continue  # Decoding reports it.
        facts[row] = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return facts
