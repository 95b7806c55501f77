"""Building one split: its rows, its pixel store and its record."""

import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Flags
from pad_ensemble.core.errors import DamagedFile, PadError, first_few
from pad_ensemble.core.files import write_bytes
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.progress import log
from pad_ensemble.core.roles import FITTING_ROLES, TRAIN, source_and_role
from pad_ensemble.core.wording import switch
from pad_ensemble.data.boxes import with_detected_boxes
from pad_ensemble.data.clips import frames_to_spare
from pad_ensemble.data.decoding import Decoded, decode_into
from pad_ensemble.data.manifest import box_in, column, has
from pad_ensemble.data.reuse import EarlierRows, row_keys
from pad_ensemble.data.store import INDEX_FILE, PixelStore
from pad_ensemble.imaging.boxes import require_boxes_to_fit
from pad_ensemble.imaging.detection import Detector, load_detector
from pad_ensemble.workspace.records import Split
from pad_ensemble.workspace.splits import Splits


@dataclass(frozen=True)
class Decoding:
    margin: float
    store: bool
    # Whether images without a box are face crops, or else what finds their faces.
    cropped: bool
    detector: Detector | str | None

    @cached_property
    def loaded_detector(self) -> Detector | None:
        return load_detector(self.detector) if self.detector else None


class Built(NamedTuple):
    # None if no image can be read.
    split: Split | None
    # What is wrong with each that cannot.
    problems: list[str]


def build_split(splits: Splits, name: str, origin: str, rows: pd.DataFrame, decoding: Decoding) -> Built:
    """A row that any split of its source holds already is not decoded or searched again."""
    keys = row_keys(rows, decoding.margin, _identity_of(decoding.detector))
    earlier = EarlierRows(_stores_of(splits, source_and_role(name)[0]), keys)
    if decoding.loaded_detector:
        rows = rows.assign(box=column(rows, "box").mask(earlier.found, earlier.boxes()))
        rows = with_detected_boxes(rows, decoding.loaded_detector, name, earlier.found)
    boxed, folder = has(rows, "box"), splits.new_folder()
    margin = decoding.margin if boxed else 0
    linked = earlier.linked_into(folder, decoding.store)
    decoded = linked or decode_into(folder, rows, margin, name, decoding.store, earlier.decoded)
    problems = list(dict.fromkeys(decoded.problems.values()))
    if not decoded.is_readable.any():
        return Built(None, problems)
    if decoding.store and not decoded.stored:
        log.warning(f"The disk has too little room for the pixels of {name}, so they will be decoded on the fly.")

    role, faceless = source_and_role(name)[1], _faceless(name, rows, decoded, decoding)
    # Any other split keeps all its samples, since leaderboards and teammates expect a score for each.
    left_out = faceless if role == TRAIN or origin == "made" else frames_to_spare(rows, faceless)
    _warn_of(rows["id"][left_out], f"of {name} have no usable box, and are left out")
    _warn_of(
        rows["id"][faceless & ~left_out], f"of {name} have no usable box, and are scored whole, which may well be wrong"
    )
    unreadable = ~decoded.is_readable
    # One frame is enough to score a clip, though the others are reported.
    kept = ~left_out & ~(unreadable if role in FITTING_ROLES else frames_to_spare(rows, unreadable))
    details = {
        "origin": origin,
        "framing": "boxes" if boxed else "cropped" if decoding.cropped else "unstated",
        "margin": margin,
        "faceless": int(faceless.sum()),
        "scored_whole": int((faceless & kept).sum()),
        "skipped" if role in FITTING_ROLES else "unreadable": int(
            (unreadable & (kept | (role in FITTING_ROLES))).sum()
        ),
    }
    decoded = decoded.keeping(kept)
    write_bytes(folder / INDEX_FILE, decoded.index_bytes(keys[kept]))
    details["frames"] = fingerprint(np.sort(decoded.digests).tobytes())
    split = splits.write(
        name, folder, rows[kept], decoded.index, has_context=decoded.has_context(), stored=decoded.stored, **details
    )
    before = splits.dataset().splits.get(name)
    # A split that has not changed keeps its folder, which a member in training may be reading.
    is_unchanged = linked and before and before == split.model_copy(update={"folder": before.folder})
    return Built(before if is_unchanged else split, problems)


def _identity_of(detector: Detector | str | None) -> str:
    if detector is None or detector in ("yunet", "lbp"):
        return str(detector or "")
    if not callable(detector) and Path(detector).is_file():
        return fingerprint(Path(detector).read_bytes())
    # Of a detector that is code, it cannot be known whether it still finds the same boxes.
    return uuid.uuid4().hex


def _stores_of(splits: Splits, source: str) -> list[tuple[PixelStore, pd.DataFrame]]:
    stores = []
    for split in splits.dataset().splits.values():
        if split.source == source and split.modalities:
            with suppress(DamagedFile):  # Its rows are then decoded again, which repairs it.
                stores.append((splits.store(split), splits.rows(split)))
    return stores


def _faceless(name: str, rows: pd.DataFrame, decoded: Decoded, decoding: Decoding) -> Flags:
    """The frames among boxed ones in which it is not known where the face is."""
    if not has(rows, "box"):
        return np.zeros(len(rows), dtype=bool)
    faceless = decoded.is_readable & ~decoded.has_box & (not decoding.cropped)
    if decoding.detector:
        return faceless
    require_boxes_to_fit(list(map(box_in, rows["box"].tolist())), decoded.sizes, f"The boxes of {name}")
    if faceless.sum() > decoded.is_readable.sum() / 2:
        raise PadError(
            f"{faceless.sum():,} of the {len(rows):,} images of {name} have no usable box: "
            f"{first_few(rows['id'][faceless], 3)}. Give them one, or find their faces with {switch('detect')}, or say "
            f"that they are face crops with {switch('cropped')}."
        )
    return faceless


def _warn_of(ids: pd.Series, what: str) -> None:
    if len(ids):
        log.warning(f"{len(ids):,} images {what}: {first_few(ids)}.")
