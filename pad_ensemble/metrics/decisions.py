"""Error rates at a threshold."""

import numpy as np
from numpy.typing import ArrayLike

from pad_ensemble.core.arrays import Codes, Flags, Floats

# The kinds of sample that decisions are counted by. Named attack types follow these two.
LIVE, UNTYPED_ATTACK, FIRST_TYPE = 0, 1, 2


def wrong_decisions(scores: Floats, is_attack: Flags, threshold: float, uncertain: Flags | None = None) -> Flags:
    """A sample is let in when its score is under the threshold, unless it is `uncertain`."""
    rejected = scores >= threshold
    return (rejected if uncertain is None else rejected | uncertain) != is_attack


def sample_kinds(is_attack: Flags, attack_types: ArrayLike | None) -> tuple[list[str], Codes]:
    """The names of the attack types, and the kind of each sample."""
    kinds = np.where(is_attack, UNTYPED_ATTACK, LIVE)
    if attack_types is None:
        return [], kinds
    types = np.asarray(attack_types, dtype=str)
    typed = is_attack & (types != "")
    names, codes = np.unique(types[typed], return_inverse=True)
    kinds[typed] = FIRST_TYPE + codes
    return names.tolist(), kinds


def counts_by_kind(kinds: Codes, wrong: Flags) -> tuple[Codes, Codes]:
    """The errors and the samples of each kind."""
    totals = np.bincount(kinds)
    return np.bincount(kinds[wrong], minlength=len(totals)), totals


def decision_rates(errors: Codes, totals: Codes, worst_type: bool) -> dict[str, Floats]:
    """The error rates, from counts with the kinds of sample on the last axis. `worst_type` chooses ACER's APCER."""
    by_kind = errors / np.maximum(totals, 1)
    apcer = errors[..., UNTYPED_ATTACK:].sum(axis=-1) / totals[..., UNTYPED_ATTACK:].sum(axis=-1)
    bpcer = by_kind[..., LIVE]
    worst = by_kind[..., UNTYPED_ATTACK:].max(axis=-1)
    acer = ((worst if worst_type else apcer) + bpcer) / 2
    return {"apcer": apcer, "apcer_worst": worst, "bpcer": bpcer, "acer": acer}
