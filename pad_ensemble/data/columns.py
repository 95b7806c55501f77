"""Telling which of a table's columns holds the ids, the files or the labels, where it has other names than ours."""

from collections.abc import Collection, Sequence

import pandas as pd

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.wording import option
from pad_ensemble.data.bookkeeping import BOOKKEEPING_NAME, TRUTH_NAME
from pad_ensemble.data.headers import column_key, is_number
from pad_ensemble.data.ids import MEDIA_SUFFIX
from pad_ensemble.data.labels import LiveLabel, UnknownDirection, class_of_true, is_coded, read_labels
from pad_ensemble.data.words import class_named_in, words_in

ROWS_LOOKED_AT = 200
MOST_CLASSES = 30
ID_WORDS = {"id", "uid", "uuid", "name", "key", "img", "image", "file", "video", "clip", "sample", "photo"}
OTHERS_WORDS = {"subject", "person", "user", "client", "claimed", "camera", "session", "fold", "class", "label", "type"}


def naming_column(
    table: pd.DataFrame, ours: str, known_names: Sequence[str], origin: object, or_else: Sequence[str] = ()
) -> str:
    """The column that names each sample: by a known name, or else the only one that can.

    A name of `or_else` counts only where no column holds the names of files.
    """
    if known := [name for name in known_names if name in table]:
        return known[0]
    cells = {name: column.head(ROWS_LOOKED_AT) for name, column in table.items() if column.dtype.kind not in "fiu"}
    words = {name: set(words_in(name)) for name in table}
    clues = (
        [name for name, some in cells.items() if some.str.contains(MEDIA_SUFFIX.pattern).all()],
        [name for name in or_else if name in table][:1],
        [name for name in table if words[name] & ID_WORDS and not words[name] & OTHERS_WORDS and table[name].is_unique],
        [name for name, some in cells.items() if table[name].is_unique and some.str.contains("[A-DF-Za-df-z]").all()],
    )
    if len(candidates := next(filter(None, clues), [])) != 1:
        raise PadError(
            f"{origin} has no column named {ours}, and it cannot be told which of {first_few(candidates or table, 8)} "
            f"that is. Name it with {option('column', f'{ours}=NAME')}."
        )
    return candidates[0]


def labels_in(
    table: pd.DataFrame, free: Collection[str], origin: object, live_label: LiveLabel | None
) -> tuple[pd.DataFrame, str | None, str]:
    """What `read_labels` gives, the column that it is from, and where there is none, how to get labels.

    Without a column `label`, it is the one among `free` that can hold them.
    """
    if "label" in table:
        return read_labels(table["label"], origin, live_label), "label", ""
    nothing, naming = pd.DataFrame(index=table.index), option("column", "label=NAME")
    few = {name: cells for name in free if (cells := _as_classes(table[name])) is not None}
    clues = (
        [name for name in few if TRUTH_NAME.fullmatch(column_key(name)) or class_of_true(name)],
        [name for name, cells in few.items() if set(map(class_named_in, cells.unique())) >= {"live", "attack"}],
        [
            name
            for name, cells in few.items()
            if len(free) == 1 and cells.nunique() > 1 and not BOOKKEEPING_NAME.fullmatch(column_key(name))
        ],
    )
    candidates = next(filter(None, clues), [])
    if len(candidates) != 1:
        return (
            nothing,
            None,
            f"If they are in {first_few(candidates or few)}, name the column with {naming}." if few else "",
        )
    cells = few[candidates[0]]
    try:
        return read_labels(cells, f"Column {cells.name} of {origin}", live_label), candidates[0], ""
    except PadError as problem:
        # This column was only a guess, and a split to submit needs no labels.
        if live_label is None or isinstance(problem, UnknownDirection):
            return nothing, None, str(problem)
        raise


def _as_classes(cells: pd.Series) -> pd.Series | None:
    """The cells as text, unless they are too many kinds or fractions."""
    if len(cells.head(ROWS_LOOKED_AT).unique()) > MOST_CLASSES or len(values := cells.dropna().unique()) > MOST_CLASSES:
        return None
    numbers = [text for text in map(str, values) if is_number(text.replace(",", ".")) and text.casefold() != "nan"]
    if not all(map(is_coded, numbers)):
        return None
    return cells.astype(str).fillna("") if len(values) else None
