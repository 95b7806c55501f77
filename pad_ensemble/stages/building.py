"""Building one split in the workspace: its samples, its pixel store and its record."""

import os
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Flags
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.files import write_bytes
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.progress import log
from pad_ensemble.data.boxes import require_boxes_to_fit
from pad_ensemble.data.decoding import Decoded, decode_into
from pad_ensemble.data.manifest import MODALITY_COLUMNS, has
from pad_ensemble.data.store import INDEX_FILE
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import FITTING_SPLITS, Split


@dataclass(frozen=True)
class Decoding:
    margin: float
    store: bool
    # Whether images without a box are face crops, and whether a detector has searched them.
    cropped: bool
    detected: bool


class Built(NamedTuple):
    # None if no image can be read.
    split: Split | None
    # What is wrong with each that cannot.
    problems: list[str]


def build_split(workspace: Workspace, name: str, origin: str, samples: pd.DataFrame, decoding: Decoding) -> Built:
    """A split whose list and files have not changed is not decoded again."""
    boxed = has(samples, "box")
    margin = decoding.margin if boxed else 0
    framing = "boxes" if boxed else "cropped" if decoding.cropped else "unstated"
    stated = {"origin": origin, "framing": framing, "left_over": False}
    stamp = fingerprint(
        samples.to_csv(index=False), _file_dates(samples), margin, decoding.store, boxed and decoding.cropped
    )
    before = workspace.splits.dataset().splits.get(name)
    if before and before.stamp == stamp and workspace.splits.is_whole(before):
        return Built(before.model_copy(update=stated), [])

    folder = workspace.splits.new_folder()
    decoded = decode_into(folder, samples, margin, name, decoding.store)
    problems, kept = list(decoded.problems.values()), decoded.is_readable
    if not kept.any():
        return Built(None, problems)
    if decoding.store and not decoded.stored:
        log.warning(f"The disk has too little room for the pixels of {name}, so they will be decoded on the fly.")
    faceless = _faceless(name, samples, decoded, decoding)
    # Any other split keeps all its rows, since leaderboards and teammates expect a score for each.
    if name == "train" or origin == "made":
        kept = kept & ~faceless
    if faceless.any():
        fate = "scored whole, which may well be wrong" if kept[faceless].any() else "left out"
        log.warning(
            f"{faceless.sum():,} images of {name} have no usable box, and are {fate}: "
            f"{first_few(samples['id'][faceless])}."
        )
    if name in FITTING_SPLITS:
        samples, decoded = samples[kept], decoded.keeping(kept)
    write_bytes(folder / INDEX_FILE, decoded.index_bytes())
    details = {
        "margin": margin,
        "has_context": decoded.has_context(),
        "stored": decoded.stored,
        "faceless": int(faceless.sum()),
        "skipped" if name in FITTING_SPLITS else "unreadable": len(problems),
        # With no stamp, the next run looks at the unreadable files again and reports them again.
        "stamp": "" if problems else stamp,
    }
    return Built(workspace.splits.write(name, folder, samples, decoded.index, **stated, **details), problems)


def _faceless(name: str, samples: pd.DataFrame, decoded: Decoded, decoding: Decoding) -> Flags:
    """The frames among boxed ones in which it is not known where the face is."""
    if not has(samples, "box"):
        return np.zeros(len(samples), dtype=bool)
    if not decoding.detected:
        require_boxes_to_fit(samples["box"].tolist(), decoded.sizes, f"The boxes of {name}")
    faceless = decoded.is_readable & ~decoded.has_box & (not decoding.cropped)
    if not decoding.detected and faceless.sum() > decoded.is_readable.sum() / 2:
        raise PadError(
            f"{faceless.sum():,} of the {len(samples):,} images of {name} have no usable box: "
            f"{first_few(samples['id'][faceless], 3)}. Give them one, or find their faces with --detect, or say that "
            "they are face crops with --cropped."
        )
    return faceless


def _file_dates(samples: pd.DataFrame) -> bytes:
    paths = [path for name in MODALITY_COLUMNS.values() if name in samples for path in samples[name].tolist()]
    dates = np.zeros((len(paths), 3), dtype=np.int64)
    for row, path in enumerate(paths):
        try:
            status = os.stat(path)  # noqa: PTH116 (a Path for each of half a million files takes seconds)
        except (OSError, ValueError):
            continue  # Decoding reports it.
        dates[row] = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return dates.tobytes()
