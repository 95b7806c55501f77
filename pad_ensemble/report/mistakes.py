"""Which samples go wrong, and for whom."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pad_ensemble.core.arrays import Codes, Flags, Floats
from pad_ensemble.metrics import eer
from pad_ensemble.report.contents import Measured, Model, Part

# A member that errs more often than this on val has no say on labels, and it takes more than one to outvote a label.
WORST_VOTER_EER, FEWEST_VOTERS = 0.2, 2


@dataclass(frozen=True)
class Doubts:
    voters: int
    # The doubtful rows of each labelled split that has scores.
    rows: list[tuple[Part, Codes]]

    @property
    def count(self) -> int:
        return sum(len(rows) for _, rows in self.rows)


@dataclass(frozen=True)
class Overlap:
    # For each pair of members, the share of the errors of either that both make. NaN where neither errs.
    shares: Floats
    fool_any: int
    fool_all: int


def worst_first(model: Model, part: Part, among: Flags) -> Codes:
    """The rows of `among` that it gets wrong, from the one furthest past its threshold."""
    rows = np.flatnonzero(model.is_wrong(part) & among)
    scores = model.scores[part.name][rows]
    return rows[np.argsort(np.where(part.is_attack[rows], scores, -scores), kind="stable")]


def error_overlap(measured: Measured) -> Overlap:
    wrong = np.stack([member.is_wrong(measured.part) for member in measured.members])
    # As bits, since a table of floats for a million samples would outweigh the scores.
    packed = np.packbits(wrong, axis=1)
    both = np.array([[np.count_nonzero(np.unpackbits(one & other)) for other in packed] for one in packed])
    either = np.add.outer(both.diagonal(), both.diagonal()) - both
    shares = np.divide(both, either, out=np.full(both.shape, np.nan), where=either > 0)
    return Overlap(shares, int(wrong.any(axis=0).sum()), int(wrong.all(axis=0).sum()))


def likely_mislabelled(measured: Measured, parts: Sequence[Part]) -> Doubts | None:
    """The samples whose label all able members confidently contradict. None where there are too few such members."""
    voters = [member for member in measured.members if eer(*member.readable(measured.val)) <= WORST_VOTER_EER]
    if len(voters) < FEWEST_VOTERS:
        return None
    doubted = []
    for part in parts:
        if part.name in measured.leader.scores and (part.selection.live or part.selection.attack):
            verdicts = [_contradicts(member, part, measured.val) for member in voters]
            doubted.append((part, np.flatnonzero(np.all(verdicts, axis=0))))
    return Doubts(len(voters), doubted)


def _contradicts(member: Model, part: Part, val: Part) -> Flags:
    """Wrong, and over halfway from its threshold to the other class's median on val.

    That needs no common scale, so it serves for raw and for uncalibrated scores alike.
    """
    (on_val, is_attack), scores = member.readable(val), member.scores[part.name]
    surely_live, surely_attack = ((member.threshold + np.median(on_val[rows])) / 2 for rows in (~is_attack, is_attack))
    return member.is_wrong(part) & np.where(part.is_attack, scores <= surely_live, scores >= surely_attack)
