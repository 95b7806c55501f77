"""From the cells of a column of labels to `live` and `attack`. Which code means live is never guessed."""

import re
from collections.abc import Collection

import pandas as pd

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.progress import log
from pad_ensemble.core.wording import option, worded
from pad_ensemble.data.words import LABEL_WORDS, OTHER_CLASS, class_named_in, words_in

# The code or the name of the live class.
LiveLabel = int | str
BOOLEANS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
WHOLE_NUMBER = re.compile(r"([-+]?\d{1,9})(?:[.,]0*)?(?:e\+?0+)?")
# What may stand beside the word of a class in the name of a column that says whether a sample is of that class.
FILLERS = {"is", "not", "non", "label", "flag", "face", "score"}


class UnknownDirection(PadError):
    """The labels are codes, and nothing says which of them means live."""


def code_of(label: LiveLabel) -> str:
    """`1`, `1.0`, `+1` and `True` are one code, and words lose their capitals."""
    text = str(label).casefold()
    return str(int(whole[1])) if (whole := WHOLE_NUMBER.fullmatch(text)) else BOOLEANS.get(text, text)


def is_coded(label: LiveLabel) -> bool:
    return bool(WHOLE_NUMBER.fullmatch(code_of(label)))


def class_of_true(column_name: str) -> str:
    """`live` for a column named `is_real` or `liveness_score`, and "" for a name such as `target`."""
    words = ["live" if word == "liveness" else word for word in words_in(column_name)]
    return class_named_in(" ".join(words)) if len(set(words) - FILLERS - {"fide"}) == 1 else ""


def read_labels(cells: pd.Series, origin: object, live_label: LiveLabel | None = None) -> pd.DataFrame:
    """`label`, which is `live`, `attack` or "", and `attack_type` where attacks go by several codes or names."""
    codes = {cell: code_of(cell) for cell in cells.unique() if cell}
    live = _live_code(set(codes.values()), str(cells.name), live_label, origin)
    meanings = {cell: _meaning(cell, code, live) for cell, code in codes.items()}
    if strange := [cell for cell, meaning in meanings.items() if not meaning]:
        if all(map(is_coded, strange)):
            numbers = sorted({int(codes[cell]) for cell in strange})
            choices = [option("live-label", number) for number in (numbers[:2] if len(numbers) > 1 else (0, 1))]
            raise UnknownDirection(
                f"{origin} has labels {_listed(strange)}, and data sets disagree on which means live. "
                f"Say so with {' or '.join(choices)}{worded('', ', in ReadOptions or ImportOptions')}."
            )
        strange = [cell for cell in strange if not is_coded(cell)]
        fix = (
            f"Use live (or real) and attack (or spoof, fake), or name the live one with {option('live-label')}."
            if live_label is None
            else "Correct those rows, or remove them."
        )
        line = cells.index[cells.isin(strange)][0]
        raise PadError(f"{origin}, line {line}: unknown label {first_few(map(repr, strange))}. {fix}")
    attacks = {cell: code for cell, code in codes.items() if meanings[cell] == "attack"}
    kinds = {cell: code for cell, code in attacks.items() if code not in LABEL_WORDS}
    table = pd.DataFrame({"label": cells.map(meanings | {"": ""})})
    if len(set(kinds.values())) < 2:
        return table
    log.info(f"{origin}: the labels {_listed(set(kinds.values()))} are taken as kinds of attack.")
    return table.assign(attack_type=cells.map(dict.fromkeys([*codes, ""], "") | kinds))


def _live_code(codes: Collection[str], name: str, live_label: LiveLabel | None, origin: object) -> str | None:
    live, named = None if live_label is None else code_of(live_label), class_of_true(name)
    if named and set(codes) <= {"0", "1"}:
        by_name = "1" if named == "live" else "0"
        if live not in (None, by_name):
            raise PadError(
                f"{origin} calls its labels {name}, so 0 means {OTHER_CLASS[named]}. Leave out {option('live-label')}, "
                f"or if the name misleads, give {option('column', f'label={name}')} too."
            )
        return by_name
    if live is not None and "-1" in codes and len(codes) > 2:
        raise PadError(f"{origin} has the label -1 beside two others. Empty those cells if it means unknown.")
    if live is not None and live not in codes and sum(is_coded(code) == is_coded(live) for code in codes) > 1:
        raise PadError(f"{origin} has the labels {_listed(codes)}, and none is {live_label}, which is to mean live.")
    return live


def _meaning(cell: str, code: str, live: str | None) -> str:
    if code == live:
        return "live"
    if named := class_named_in(cell):
        return named
    # A live class that is named by a number says nothing of stray words.
    return "attack" if live is not None and is_coded(code) == is_coded(live) else ""


def _listed(labels: Collection[str]) -> str:
    return " and ".join(sorted(labels)) if len(labels) == 2 else first_few(sorted(labels), 10)
