"""Face boxes as tables give them: `x,y,w,h` or `x1,y1,x2,y2`, in pixels."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Codes
from pad_ensemble.core.errors import PadError, UnreadableImage, first_few
from pad_ensemble.core.progress import progress_bar
from pad_ensemble.data.ids import ID_NAMES, PATH_NAMES, forward_slashes
from pad_ensemble.data.manifest import column
from pad_ensemble.data.store import ImageFiles
from pad_ensemble.data.tables import numbers, read_table, require_unique
from pad_ensemble.imaging.detection import Detector, detected_boxes
from pad_ensemble.imaging.loading import read_modalities

EXTENT_COLUMNS, CORNER_COLUMNS = ("x", "y", "w", "h"), ("x1", "y1", "x2", "y2")
# Fewer boxes than this may all reach past their images by chance.
FEWEST_TO_JUDGE = 3
# Near the top left, a box's far corner and its extent are about the same. It is this far in, as a share of its extent.
CLEAR_OF_THE_CORNER = 0.15
# A face at the edge of a frame loses some of its box, but most faces do not lose this much.
MOST_LOST = 0.3


def box_cells(table: pd.DataFrame, file: Path) -> pd.Series | None:
    """The manifest's `box` column, or None where the table has no boxes. A row may leave its box empty."""
    names = next((names for names in (EXTENT_COLUMNS, CORNER_COLUMNS) if names[0] in table and names[1] in table), None)
    if names is None:
        return None
    if missing := [name for name in names if name not in table]:
        raise PadError(f"{file}: a box has the columns {', '.join(names)}, and this lacks {first_few(missing)}.")
    # As one column, so that the four must agree on their decimal mark.
    stacked = pd.concat([table[name] for name in names]).rename(",".join(names))
    values = numbers(stacked, file).reshape(len(names), -1).T
    if names == CORNER_COLUMNS:
        values[:, 2:] -= values[:, :2]
        if (values[:, 2:] <= 0).any(axis=1).sum() > np.isfinite(values[:, 0]).sum() / 2:
            raise PadError(
                f"{file}: in most boxes, x2 or y2 is not beyond x1 or y1. If they are the width and the height, name "
                "the columns x,y,w,h."
            )
    given = np.asarray(np.isfinite(values).all(axis=1))
    if (partial := ~given & ~np.isnan(values).all(axis=1)).any():
        raise PadError(f"{file}, line {first_few(table.index[partial])}: a box needs four finite numbers, or none.")
    if given.any() and values[given].max() <= 1:
        raise PadError(f"{file}: the boxes look like shares of the image (none is above 1). Give them in pixels.")
    cells = [
        " ".join(str(int(value)) for value in box) if known else ""
        for box, known in zip(values.tolist(), given, strict=True)
    ]
    return pd.Series(cells, index=table.index, dtype=str)


def read_boxes(file: Path) -> dict[str, str]:
    """A table of `path` and box, keyed by the path with forward slashes."""
    table = read_table(file, (*PATH_NAMES, *ID_NAMES))
    cells = box_cells(table, file)
    if cells is None:
        raise PadError(f"{file} has no boxes. It needs the columns path,x,y,w,h or path,x1,y1,x2,y2.")
    paths = forward_slashes(table[next(name for name in ID_NAMES if name in table)])
    require_unique(paths, file)
    return dict(zip(paths, cells, strict=True))


def require_boxes_to_fit(cells: Sequence[str], sizes: Codes, what: str) -> None:
    """`sizes` has each image's height and width, 0 if it is unreadable. Clipping would hide that boxes were misread."""
    # Boxes on a grid have a fifth number, and come from readers that know their form.
    rows = [row for row, cell in enumerate(cells) if cell.count(" ") == 3 and sizes[row, 0]]
    if len(rows) < FEWEST_TO_JUDGE:
        return
    boxes, limits = np.array([cells[row].split() for row in rows], dtype=float), sizes[rows, ::-1]
    starts, extents = boxes[:, :2], boxes[:, 2:].clip(min=1)
    overruns = (starts + extents > limits).any(axis=1)
    fit_as_corners = ((starts < extents) & (extents <= limits + 1)).all(axis=1)
    suspect = overruns & fit_as_corners & (starts > CLEAR_OF_THE_CORNER * extents).any(axis=1)
    inside = (np.minimum(starts + extents, limits) - starts.clip(min=0)).clip(min=0)
    if suspect.mean() > 0.5:
        cause = "They would fit as corners. If that is what they are, name the columns x1,y1,x2,y2."
    elif np.mean(inside.prod(axis=1) < (1 - MOST_LOST) * extents.prod(axis=1)) > 0.5:
        cause = "They may be of larger or rotated images. Give each as x,y,w,h in the pixels of the upright image."
    else:
        return
    first = rows[overruns.argmax()]
    raise PadError(
        f"{what} mostly reach beyond their images, as {cells[first].replace(' ', ',')} does on one of "
        f"{sizes[first, 1]} x {sizes[first, 0]}. {cause}"
    )


def with_detected_boxes(samples: pd.DataFrame, detector: Detector, split: str) -> pd.DataFrame:
    """A manifest's rows, with the widest face as the box of each that has none."""
    files, boxes, searched = ImageFiles(samples, margin=0), column(samples, "box").tolist(), 0
    with progress_bar(f"faces of {split}", len(samples), "image") as bar:
        for row, box in enumerate(boxes):
            if not box:
                with suppress(UnreadableImage):  # Decoding reports it.
                    faces = detected_boxes(detector, read_modalities(files.pictures(row), ())["rgb"])
                    boxes[row], searched = next(iter(faces), ""), searched + 1
            bar.update()
    if searched and not any(boxes):
        raise PadError(f"The detector finds no face in any image of {split}. If they are crops, leave out --detect.")
    return samples.assign(box=boxes)
