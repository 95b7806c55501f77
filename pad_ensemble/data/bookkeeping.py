"""Telling a table's scores from its other numbers: the truth, row numbers, folds, boxes and the like."""

import re

import numpy as np

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.data.headers import column_key

# Names that say so whatever the values. Others, such as `target`, head scores as often as labels.
BOOKKEEPING_NAME = re.compile(
    r"unnamed.*|index|idx|level_\d+|row(_?(id|no|num|number))?|(cv_?|k_?)?fold(_?id)?|frame(_?(id|no|idx))?|epoch|seed"
    r"|time(stamp)?|duration|fps|(sample_)?weight|width|height|[xy][12]|[xwh]|camera|session|age"
)
TRUTH_NAME = re.compile(
    r"target|y(_true)?|truth|gt|ground_?truth|class(_?(id|name))?|category|(true_)?labels?|is_(live|real|attack|spoof|fake)"
)


def is_bookkeeping(name: str, values: Floats, beside_fractions: bool) -> bool:
    """`beside_fractions` says that the table has a column that is not all whole numbers."""
    key = column_key(name)
    if BOOKKEEPING_NAME.fullmatch(key):
        return True
    return are_whole(values) and (beside_fractions or bool(TRUTH_NAME.fullmatch(key)) or _are_row_numbers(values))


def are_whole(values: Floats) -> bool:
    given = values[~np.isnan(values)]
    return len(given) > 0 and bool((given == given.round()).all())


def repeats_the_labels(values: Floats, is_attack: Flags) -> bool:
    """Whole numbers, one for all live samples and others for all attacks: a label, or the code of an attack's type."""
    live, attack = values[~is_attack], values[is_attack]
    return bool(len(live) and len(attack) and are_whole(values) and not np.ptp(live) and live[0] not in attack)


def _are_row_numbers(values: Floats) -> bool:
    return len(values) > 2 and bool((np.diff(np.sort(values)) == 1).all())
