"""The parts that splits play, and the names of the splits of several sources."""

from typing import Literal

# What counts equally in a fit: the two classes, or within each of them every domain too.
Balance = Literal["class", "domain"]
TRAIN, VAL = "train", "val"
# Any other split is a test split.
FITTING_ROLES = (TRAIN, VAL)
# The rows that fusions and thresholds are fitted on: those of val, and with folds those of train too.
HELD_OUT = "held-out"
# The source that `prepare` fills unless it is told to add another. Its splits go by their roles alone.
MAIN_SOURCE = "main"


def split_of(source: str, role: str) -> str:
    return role if source == MAIN_SOURCE else f"{source}/{role}"


def source_and_role(split: str) -> tuple[str, str]:
    source, _, role = split.rpartition("/")
    return source or MAIN_SOURCE, role
