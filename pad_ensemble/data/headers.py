"""The header of a table: which line it is, and what its columns go by here."""

import csv
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from pad_ensemble.core.errors import PadError, first_few, unknown
from pad_ensemble.core.wording import option
from pad_ensemble.data.ids import MEDIA_SUFFIX
from pad_ensemble.data.labels import BOOLEANS
from pad_ensemble.data.words import LABEL_WORDS

HEADER_WITHIN_LINES = 30


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]


class Renames:
    """The user's word on which of their columns is which of ours. It holds for each file that has that column."""

    def __init__(self, theirs_by_ours: Mapping[str, str] | None = None, known: Collection[str] = ()) -> None:
        self.ours_by_theirs: dict[str, str] = {}
        for ours, theirs in (theirs_by_ours or {}).items():
            if column_key(ours) not in known:
                raise PadError(f"{option('column')} takes our name first. {unknown('column', ours, known)}")
            if self.ours_by_theirs.setdefault(column_key(theirs), column_key(ours)) != column_key(ours):
                raise PadError(f"{option('column')} gives the column {theirs} more than one meaning. Choose one.")
        self._met: dict[str, str] = {}

    def applied_to(self, names: Sequence[str]) -> list[str]:
        """A column whose name another one takes is left with none."""
        self._met |= {column_key(name): name for name in names if name}
        new = [self.ours_by_theirs.get(column_key(name)) for name in names]
        return [ours or ("" if column_key(name) in new else name) for name, ours in zip(names, new, strict=True)]

    def require_all_met(self) -> None:
        for theirs, ours in self.ours_by_theirs.items():
            if theirs not in self._met:
                raise PadError(f"{unknown('column', theirs, self._met.values())} It was given as the column of {ours}.")


def column_key(name: str) -> str:
    """'Attack Type ' and 'attack-type' both name the column attack_type."""
    return "_".join(name.casefold().replace("-", " ").split())


def header_among(lines: Sequence[str], keys: Collection[str]) -> Header | None:
    """The first line that names one of `keys`, or else one with several names above the data."""
    candidates = []
    for number, line in enumerate(lines[:HEADER_WITHIN_LINES]):
        separator = max(",;\t|", key=line.count)
        names = [name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
        candidates.append(Header(number, separator, names))
        if any(column_key(name) in keys for name in names):
            return candidates[-1]
    data = next((each.line for each in candidates if any(map(_is_data, each.names))), None)
    named = [each for each in candidates[:data] if sum(map(bool, each.names)) > 1]
    # With no sign of data, such as a number, only one line may look like a header.
    if not named or (data is None and len(named) > 1) or (data is not None and named[-1].separator not in lines[data]):
        return None
    # A title has fewer cells, and rows of text have as many.
    return next(each for each in named if sum(map(bool, each.names)) >= sum(map(bool, named[-1].names)))


def column_names(
    given: Sequence[str], origin: object, text: Collection[str] | None, renames: Renames | None
) -> list[str]:
    """Columns of text go by their `column_key`, and the others keep their spelling. One with no name is not read."""
    names = [
        column_key(name) if text is None or column_key(name) in text else name
        for name in (renames.applied_to(given) if renames else given)
    ]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise PadError(f"{origin} has more than one column named {first_few(repeated)}. Rename or remove one.")
    return names


def is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _is_data(cell: str) -> bool:
    is_label = cell.casefold() in {*LABEL_WORDS, *BOOLEANS}
    return is_label or is_number(cell.replace(",", ".")) or "/" in cell or any(map(MEDIA_SUFFIX.search, cell.split()))
