"""Tables with a row for each face of a split, such as features. They are kept, and can be worked out again."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pad_ensemble.core.arrays import Codes
from pad_ensemble.core.checksums import arrays_to_bytes, read_arrays
from pad_ensemble.core.errors import DamagedFile, PadError
from pad_ensemble.core.files import write_bytes

if TYPE_CHECKING:
    from pad_ensemble.data.store import Store

# A row that is not worked out has NaN.
Table = NDArray[Any]


def completed(file: Path, store: Store, work_out: Callable[[Codes], Table]) -> Table:
    """The table in this file, with the rows of all readable faces."""
    table = _read(file)
    missing = np.flatnonzero(store.holds("rgb") & (True if table is None else np.isnan(table[:, 0])))
    if table is not None and not len(missing):
        return table
    values = work_out(missing)
    table = _blank(len(store), values) if table is None else table.copy()
    table[missing] = values
    _write(file, table)
    return table


def inherit(folder: Path, store: Store, earlier: Sequence[tuple[Path, Store]]) -> None:
    """Gives a new split's folder the features that earlier splits have of the same faces."""
    for name in {file.name for old_folder, _ in earlier for file in old_folder.glob("features-*")}:
        table = None
        for old_folder, old_store in earlier:
            if (old := _read(old_folder / name)) is not None:
                row_of = {face: row for row, face in enumerate(_faces(old_store)) if not np.isnan(old[row, 0])}
                rows = np.array([row_of.get(face, -1) for face in _faces(store)])
                table = _blank(len(store), old) if table is None else table
                table[rows >= 0] = old[rows[rows >= 0]]
        if table is not None:
            _write(folder / name, table)


def _faces(store: Store) -> list[tuple[int, ...]]:
    """What makes two rows the same: their whole image, and all that the index says of each modality but its place."""
    entries = [store.index[modality][:, 1:] for modality in sorted(store.index)]
    return list(map(tuple, np.column_stack([store.whole_images, *entries]).tolist()))


def _blank(rows: int, like: Table) -> Table:
    return np.full((rows, like.shape[1]), np.nan, like.dtype)


def _read(file: Path) -> Table | None:
    with suppress(DamagedFile):
        (table,) = read_arrays(file, "")[0].values()
        return table
    return None


def _write(file: Path, table: Table) -> None:
    with suppress(PadError):  # In a read-only workspace, it is worked out each time.
        write_bytes(file, arrays_to_bytes({"table": table}))
