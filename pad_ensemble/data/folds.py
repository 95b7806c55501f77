"""Which fold each sample falls in."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Codes, Flags
from pad_ensemble.core.errors import PadError, first_few, unknown
from pad_ensemble.core.wording import option
from pad_ensemble.data.groups import group_codes
from pad_ensemble.data.manifest import attack_flags, column, has
from pad_ensemble.metrics.folds import grouped_folds

FoldBy = Literal["subject", "video", "domain", "fold"]


class FoldPlan(NamedTuple):
    by: FoldBy
    # What each fold is called: its number, its domains, or its value in the manifest.
    names: list[str]
    fold_of_sample: Codes


def plan_folds(samples: pd.DataFrame, count: int | None, by: FoldBy | None) -> FoldPlan:
    """By default as the column `fold` says, or else by subject. Neither a seed nor the order of rows plays a part."""
    by = by or ("fold" if has(samples, "fold") else "subject")
    if by not in get_args(FoldBy):
        raise unknown("kind of group", by, get_args(FoldBy))
    groups, is_attack = groups_by(samples, by), attack_flags(samples)
    at_hand = int(groups.max()) + 1
    if count is None and by in ("subject", "video"):
        raise PadError(f"Say how many folds to make by {by}, with {option('folds', 'K')}.")
    count = at_hand if count is None else count
    if by == "fold" and count != at_hand:
        raise PadError(
            f"The column 'fold' has {at_hand} values. Give {option('folds', at_hand)}, or set it aside with "
            f"{option('by', 'subject')}."
        )
    if not 2 <= count <= at_hand:
        fix = " Name them in a column 'domain', or add a source." if by == "domain" and at_hand < 2 else ""
        raise PadError(
            f"It takes two folds or more, and no more than there are {by}s, of which there are {at_hand:,}.{fix}"
        )
    folds, by_name = groups.copy(), np.argsort(groups, kind="stable")
    if count < at_hand:
        folds[by_name] = grouped_folds(is_attack[by_name], groups[by_name], count)
    names = [
        " + ".join(sorted(samples[by][folds == fold].unique())) if by in ("domain", "fold") else str(fold + 1)
        for fold in range(count)
    ]
    _require_sound(samples, folds, names)
    return FoldPlan(by, names, folds)


def widest_folds(samples: pd.DataFrame, most: int) -> FoldPlan:
    """By the first of the manifest's own folds, domains, subjects and videos that can make sound ones."""
    if has(samples, "fold"):
        return plan_folds(samples, None, "fold")
    for by in ("domain", "subject"):
        with suppress(PadError):
            return plan_folds(samples, min(most, int(groups_by(samples, by).max()) + 1), by)
    return plan_folds(samples, min(most, int(groups_by(samples, "video").max()) + 1), "video")


def groups_by(samples: pd.DataFrame, by: FoldBy) -> Codes:
    if by == "subject":
        return group_codes(samples)
    if by == "video":
        return group_codes(samples.drop(columns="subject", errors="ignore"))
    if len(lacking := samples["id"][column(samples, by) == ""]):
        raise PadError(
            f"{len(lacking):,} samples have no {by}: {first_few(lacking)}. Give each one, or use "
            f"{option('by', 'subject')}."
        )
    return pd.factorize(samples[by], sort=True)[0]


def in_several_folds(groups: Codes, folds: Codes) -> Flags:
    """The samples whose group has others in another fold."""
    fold_of_group = np.empty(groups.max() + 1, dtype=np.int64)
    fold_of_group[groups] = folds
    return np.isin(groups, groups[fold_of_group[groups] != folds])


def _require_sound(samples: pd.DataFrame, folds: Codes, names: Sequence[str]) -> None:
    if (parted := in_several_folds(groups_by(samples, "video"), folds)).any():
        raise PadError(
            f"A video or a file would lie in more than one fold, as that of {first_few(samples['id'][parted], 3)} "
            "does. Give all its rows the same subject, domain and fold."
        )
    for label, in_class in {"attack": attack_flags(samples), "live": ~attack_flags(samples)}.items():
        if len(holders := np.unique(folds[in_class]).tolist()) < 2:
            raise PadError(
                f"Every {label} sample is in fold {first_few(names[fold] for fold in holders)}, so the copy that holds "
                "it out would have none to learn from. Make other folds, or add samples."
            )
