"""Measuring the quality of the faces in a pixel store."""

import numpy as np

from pad_ensemble.core.arrays import Codes, Floats, evenly_spaced
from pad_ensemble.core.progress import progress_bar
from pad_ensemble.data.store import Store
from pad_ensemble.inference.measures import measure_face
from pad_ensemble.inference.quality import Measures, Ranges, ranges_of

FACES_FOR_RANGES = 2000


def measure_rows(store: Store, rows: Codes) -> Floats:
    """A row of `Measures` for each."""
    measures = np.empty((len(rows), len(Measures._fields)))
    with progress_bar("quality", len(rows), "image") as bar:
        for place, row in enumerate(rows.tolist()):
            measures[place] = measure_face(store.faces(row, ["rgb"])["rgb"].tight())
            bar.update()
    return measures


def measure_ranges(train: Store, known: dict[bytes, Floats] | None = None) -> Ranges:
    """`known` keeps each face's measures for the next call, as folds share most of their faces."""
    # Digests are as good as random, and unlike the rows' order they do not depend on the list.
    rows = np.argsort(train.field("rgb", "digest"), kind="stable")[evenly_spaced(len(train), FACES_FOR_RANGES)]
    faces, known = [entry.tobytes() for entry in train.index["rgb"][rows, 1:]], {} if known is None else known
    new = {face: row for face, row in zip(faces, rows, strict=True) if face not in known}
    known.update(zip(new, measure_rows(train, np.array(list(new.values()))), strict=True))
    return ranges_of(np.array([known[face] for face in faces]))
