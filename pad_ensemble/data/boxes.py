"""Face boxes as tables give them: `x,y,w,h` or `x1,y1,x2,y2`, in pixels."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Flags, evenly_spaced
from pad_ensemble.core.errors import PadError, UnreadableImage, first_few
from pad_ensemble.core.progress import progress_bar
from pad_ensemble.core.wording import switch
from pad_ensemble.data.columns import naming_column
from pad_ensemble.data.ids import ID_NAMES, PATH_NAMES, forward_slashes
from pad_ensemble.data.image_files import ImageFiles
from pad_ensemble.data.manifest import column
from pad_ensemble.data.tables import numbers, read_table, require_unique
from pad_ensemble.imaging.detection import Detector, detected_boxes

EXTENT_COLUMNS, CORNER_COLUMNS = ("x", "y", "w", "h"), ("x1", "y1", "x2", "y2")

IMAGES_TO_JUDGE_FRAMING = 25
# A detector's box takes up at least this share of a face crop.
FILLS_A_CROP = 0.4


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
    if table is None or (cells := box_cells(table, file)) is None:
        raise PadError(f"{file} has no boxes. It needs the columns path,x,y,w,h or path,x1,y1,x2,y2.")
    paths = forward_slashes(table[naming_column(table, "path", ID_NAMES, file)])
    require_unique(paths, file)
    return dict(zip(paths, cells, strict=True))


def with_detected_boxes(rows: pd.DataFrame, detector: Detector, split: str, searched_before: Flags) -> pd.DataFrame:
    """A manifest's rows, with the widest face as the box of each that has none."""
    files, cells, searched = ImageFiles(rows, margin=0), column(rows, "box").tolist(), 0
    with progress_bar(f"faces of {split}", len(rows), "image") as bar:
        for row, cell in enumerate(cells):
            if not (cell or searched_before[row]):
                with suppress(UnreadableImage):  # Decoding reports it.
                    faces = detected_boxes(detector, files.whole_images(row)["rgb"])
                    cells[row], searched = " ".join(map(str, faces[0][:4])) if faces else "", searched + 1
            bar.update()
    if (searched or searched_before.any()) and not any(cells):
        raise PadError(
            f"The detector finds no face in any image of {split}. If they are crops, leave out {switch('detect')}."
        )
    return rows.assign(box=cells)


def are_whole_frames(rows: pd.DataFrame, detector: Detector) -> bool:
    """Whether most of a few of these images show a face that leaves much of the image free."""
    files, verdicts = ImageFiles(rows, margin=0), []
    for row in rows["id"].argsort().to_numpy()[evenly_spaced(len(rows), IMAGES_TO_JUDGE_FRAMING)].tolist():
        with suppress(UnreadableImage):  # Decoding reports it.
            rgb = files.whole_images(row)["rgb"]
            faces = detected_boxes(detector, rgb)
            verdicts.append(bool(faces) and faces[0].width * faces[0].height < FILLS_A_CROP * rgb[..., 0].size)
    return sum(verdicts) > len(verdicts) / 2
