"""Whether a split's scores are like those that a fusion and its threshold were fitted on."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Floats, evenly_spaced
from pad_ensemble.core.errors import first_few
from pad_ensemble.members.fused import fitted_on
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.scores import member_scores
from pad_ensemble.metrics.shift import shift
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Fusion
from pad_ensemble.workspace.selections import Selection

# New people before the same camera have stayed under this, and other cameras often pass it.
FAR = 0.2
# Under this share of a split of at least so many samples, a class is as good as missing.
RARE, FEWEST_SAMPLES = 0.02, 50
# Rank correlations of a member with another, over at most so many rows.
AGREEING, CONTRARY, MOST_ROWS = 0.3, -0.3, 5000


def drift_notes(workspace: Workspace, fusion: Fusion, selection: Selection, device: str | None) -> Iterator[str]:
    if all(split.name in fusion.fitted_on for split in selection.splits):
        return
    members, rows = Roster(workspace).named(fusion.members), fitted_on(workspace, fusion)
    table, held_out = (member_scores(workspace, members, each, device) for each in (selection, rows))
    if not len(table := table[~np.isnan(table).any(axis=1)]):
        return
    fused = fusion.fitted.apply(table)
    own = shift(fused, fusion.fitted.apply(held_out), rows.is_attack)
    columns = zip(fusion.members, table.T, held_out.T, strict=True)
    far = [name for name, scores, known in columns if shift(scores, known, rows.is_attack) > FAR]
    if own > FAR or far:
        whose = first_few([*([f"the fusion {fusion.name}"] if own > FAR else []), *far])
        yield (
            f"The scores of {selection.name} lie far from the held-out ones, for {whose}. Other cameras or attacks do "
            "that, and so do other framing and mixed-up files. The threshold may not carry over."
        )
    if contrary := _contrary(fusion.members, table, held_out):
        yield (
            f"On {selection.name}, the scores of {first_few(contrary)} run against those of members that they "
            "agree with on the held-out rows. Check that none is upside down."
        )
    attacks = float(np.mean(fused >= fusion.threshold))
    if len(fused) >= FEWEST_SAMPLES and min(attacks, 1 - attacks) < RARE:
        yield (
            f"The fusion calls {attacks:.0%} of {selection.name} attacks, where {rows.is_attack.mean():.0%} of the "
            "held-out samples are."
        )


def _contrary(names: Sequence[str], table: Floats, held_out: Floats) -> list[str]:
    """Those that run against most of the members that they ran with. It takes no labels."""
    if len(table) < FEWEST_SAMPLES:
        return []
    now, before = (
        pd.DataFrame(each[evenly_spaced(len(each), MOST_ROWS)]).rank().corr().to_numpy() for each in (table, held_out)
    )
    agreed = (before > AGREEING) & ~np.eye(len(names), dtype=bool)
    turned = (agreed & (now < CONTRARY)).sum(axis=1) > agreed.sum(axis=1) / 2
    return [name for name, is_turned in zip(names, turned, strict=True) if is_turned]
