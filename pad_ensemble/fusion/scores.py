"""Member scores as fusion receives them, and the checks that they can be fused."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from pad_ensemble.core.arrays import Codes, Flags, Floats, Words
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.wording import option
from pad_ensemble.metrics import auc, probability
from pad_ensemble.metrics.roc import chance_auc_error

Scale = Literal["probability", "raw"]

INVERTED_BELOW_AUC = 0.4
# A float32 logit carries about seven digits, and a network's sums round away the last two.
ROUNDING_NOISE = 1e-5
BLOCK_ROWS = 1 << 14


@dataclass(frozen=True)
class ValScores:
    """The labelled scores that a fusion is fitted on: one row per sample, one column per member."""

    members: tuple[str, ...]
    scales: tuple[Scale, ...]
    scores: Floats
    is_attack: Flags
    subjects: Codes | None = None
    attack_types: Words | None = None

    def __post_init__(self) -> None:
        if not self.members:
            raise PadError("There are no members to fuse. Train one, or import scores.")
        if repeated := [name for name, count in Counter(self.members).items() if count > 1]:
            raise PadError(f"Members are listed more than once: {first_few(repeated)}. Name each once.")
        rows = len(checked_scores(self.scores, self.members, self.scales))
        if len(self.is_attack) != rows or (self.subjects is not None and len(self.subjects) != rows):
            raise PadError(f"Val has {rows:,} rows of scores. Give one label, and one subject or none, for each.")

    def rows(self, chosen: Codes | Flags | slice) -> Self:
        subjects = None if self.subjects is None else self.subjects[chosen]
        types = None if self.attack_types is None else self.attack_types[chosen]
        return replace(
            self,
            scores=rows_of(self.scores, chosen),
            is_attack=self.is_attack[chosen],
            subjects=subjects,
            attack_types=types,
        )

    def without_noise(self) -> Self:
        """Scores that differ only by rounding are made constant, or a normaliser would stretch that over 0-1."""
        noisy = [is_constant(column, scale) for column, scale in zip(self.scores.T, self.scales, strict=True)]
        return replace(self, scores=np.where(noisy, self.scores.min(axis=0), self.scores)) if any(noisy) else self

    def only(self, members: Sequence[str]) -> Self:
        if tuple(members) == self.members:
            return self
        columns = [self.members.index(member) for member in members]
        scales = tuple(self.scales[column] for column in columns)
        return replace(self, members=tuple(members), scales=scales, scores=self.scores.T[columns].T)


def rows_of(table: Floats, chosen: Codes | Flags | slice) -> Floats:
    """`table[chosen]`, with each column in one piece, since nearly all work on scores goes member by member."""
    return table[chosen] if isinstance(chosen, slice) else table.T.take(np.arange(len(table))[chosen], axis=1).T


def in_blocks(table: Floats) -> list[Floats]:
    """Its rows, so few at a time that work on them stays in the processor's cache."""
    return [table[start : start + BLOCK_ROWS] for start in range(0, max(len(table), 1), BLOCK_ROWS)]


def checked_scores(scores: ArrayLike, members: Sequence[str], scales: Sequence[Scale]) -> Floats:
    """The scores as a table, once it is sure that each member has a column that suits its scale."""
    table = np.asarray(scores, dtype=np.float64)
    if table.ndim != 2 or not table.shape[1] == len(members) == len(scales):
        raise PadError(f"Scores of shape {table.shape} need one column and one scale each for {first_few(members)}.")
    extremes = zip(members, scales, table.min(axis=0, initial=0), table.max(axis=0, initial=1), strict=True)
    for member, scale, lowest, highest in extremes:
        if not (np.isfinite(lowest) and np.isfinite(highest)):
            raise PadError(f"Member '{member}' has scores that are NaN or infinite. Score those samples again.")
        if scale == "probability" and (lowest < 0 or highest > 1):
            raise PadError(
                f"Member '{member}' has probabilities outside 0 to 1. Import its scores with {option('scale', 'raw')}."
            )
    return table


def is_constant(scores: Floats, scale: Scale) -> bool:
    ends = np.array([scores.min(), scores.max()])
    if scale == "probability":
        # Not `logit`, whose clamp would take scores that are all tiny for the same.
        tiny = np.finfo(np.float64).tiny
        low, high = np.log(np.maximum(ends, tiny)) - np.log(np.maximum(1 - ends, tiny))
        return bool(high - low <= ROUNDING_NOISE * max(1, abs(low)))
    return bool(ends[1] / 2 - ends[0] / 2 <= ROUNDING_NOISE / 2 * np.abs(ends).max())


def check_direction(member: str, scores: ArrayLike, is_attack: ArrayLike, scale: Scale = "raw") -> None:
    """Refuse a member whose val AUC is well under 0.5, and further under than chance would put it."""
    area, chance_error = auc(scores, is_attack), chance_auc_error(np.asarray(is_attack, dtype=bool))
    if is_constant(np.asarray(scores), scale):
        return
    if area == 0 or area < min(INVERTED_BELOW_AUC, 0.5 - 2 * chance_error):
        raise PadError(
            f"Member '{member}' looks inverted: its val AUC is {area:.3f}, so it scores live faces above attacks. "
            f"Check {option('higher')} and the labels, or leave it out with {option('members')}."
        )


def plain_mean(scores: Floats, scales: Sequence[Scale]) -> Floats:
    """The baseline that needs no fitting: the mean probability. Raw scores are read as logits."""
    columns = zip(np.transpose(scores), scales, strict=True)
    return np.mean([column if scale == "probability" else probability(column) for column, scale in columns], axis=0)


def weighted_sum(table: Floats, weights: ArrayLike) -> Floats:
    """`table @ weights`, added up column by column so that no row's rounding depends on its batch."""
    total = np.zeros(len(table))
    for column, weight in zip(table.T, np.asarray(weights), strict=True):
        total = total + weight * column
    return total
