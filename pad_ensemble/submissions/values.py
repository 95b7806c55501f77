"""What a submission holds for each sample: its score, its decision, or its score moved to suit a cut at 0.5."""

from typing import Literal

import numpy as np

from pad_ensemble.core.arrays import Flags, Floats

Values = Literal["score", "decision", "centred"]
# Keeps a score at the threshold clear of 0.5, whichever side a leaderboard counts that on, and after 1 - p too.
CLEARANCE = 1e-9


def as_values(p_attack: Floats, values: Values, threshold: float, is_hard: Flags) -> Floats:
    """Higher still means attack, and NaN stays. A hard case is never decided to be live."""
    if values == "score":
        return p_attack
    is_attack = p_attack >= threshold
    if values == "decision":
        return np.where(np.isnan(p_attack), np.nan, is_attack | is_hard)
    below, above = p_attack / max(threshold, 1e-300), (p_attack - threshold) / max(1 - threshold, 1e-300)
    centred = np.where(is_attack, 0.5 + CLEARANCE + (0.5 - CLEARANCE) * above, (0.5 - CLEARANCE) * below)
    return centred.clip(np.where(is_hard, 0.5 + CLEARANCE, 0), 1)
