"""How many samples `predict` would decline to judge. Error rates take every score, so this stands beside them."""

from collections.abc import Mapping, Sequence

import numpy as np

from pad_ensemble.core.arrays import Flags
from pad_ensemble.core.errors import PadError
from pad_ensemble.inference.facts import limits_for
from pad_ensemble.inference.quality import Declined, declined
from pad_ensemble.members.member import Member
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.selections import Selection


def declines[Key](
    workspace: Workspace, selection: Selection, members_of: Mapping[Key, Sequence[Member]], notes: list[str]
) -> dict[Key, Declined]:
    """For each member or fusion that `predict` can run. A clip counts if all its frames are of poor quality."""
    if whole := sum(split.scored_whole for split in selection.splits):
        notes.append(f"{whole:,} images have no box, and count in these figures by the score of the whole frame.")
    facts_of = {key: [member.facts() for member in members] for key, members in members_of.items()}
    limits = {key: limits_for([each for each in facts if each]) for key, facts in facts_of.items() if all(facts)}
    if not limits:
        return {}
    try:
        measures = np.concatenate([workspace.splits.measures(split) for split in selection.splits])
    except PadError as problem:
        notes.append(f"Faces of poor quality are not counted: {problem}")
        return {}

    def has_any(rows: Flags) -> Flags:
        return np.bincount(selection.sample_of_row, weights=rows) > 0

    readable, is_attack, counts = has_any(~np.isnan(measures[:, 0])), selection.is_attack, {}
    for key, own in limits.items():
        poor = readable & ~has_any(~declined(measures, own))
        counts[key] = Declined(lives=int((poor & ~is_attack).sum()), attacks=int((poor & is_attack).sum()))
    return counts
