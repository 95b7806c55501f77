"""The words that people use for labels and splits, and the ones that we use."""

from pathlib import Path

import pandas as pd

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.roles import source_and_role, split_of
from pad_ensemble.core.wording import option

LABEL_WORDS = {
    **dict.fromkeys(["live", "living", "real", "genuine", "bonafide", "bona fide", "bona-fide", "bona_fide"], "live"),
    **dict.fromkeys(["attack", "attacks", "spoof", "spoofs", "fake", "fakes"], "attack"),
}
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "devel"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
# Organisers hold back val's labels. It is then a split to submit, and the val to fit on is made from train.
PUBLIC_VAL = "public-val"


def split_name(word: str) -> str:
    """`Validation` and `dev` are both `val`. Any other name only loses its capitals."""
    return SPLIT_WORDS.get(word.casefold(), word.casefold())


def full_split_name(text: str) -> str:
    """`split_name`, where a source's name may stand in front, as in `kiosk/dev`."""
    source, role = source_and_role(text)
    return split_of(source, split_name(role))


def label_words(cells: pd.Series, file: Path, live_label: int | None = None) -> pd.Series:
    """Each cell as `live`, `attack` or "" (unlabelled). `live_label` says which of 0 and 1 means live."""
    meanings = LABEL_WORDS | {"": ""}
    digits = {"0": 0, "1": 1, "0.0": 0, "1.0": 1}
    if live_label is not None:
        meanings |= {cell: "live" if digit == live_label else "attack" for cell, digit in digits.items()}
    spellings = cells.unique()
    if strange := [cell for cell in spellings if cell.casefold() not in meanings]:
        if set(strange) <= set(digits):
            raise PadError(
                f"{file} has labels 0 and 1, and data sets disagree on which means live. "
                f"Say so with {option('live-label', 0)} or {option('live-label', 1)}."
            )
        raise PadError(
            f"{file}, line {cells.index[cells.isin(strange)][0]}: unknown label {first_few(map(repr, strange))}. "
            "Use live (or real, genuine) and attack (or spoof, fake)."
        )
    return cells.map({cell: meanings[cell.casefold()] for cell in spellings})
