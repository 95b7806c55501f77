"""Members' scores on a selection, computed where they are not cached. torch is imported only to compute some."""

from collections.abc import Sequence

import numpy as np

from pad_ensemble.core.arrays import Codes, Floats
from pad_ensemble.core.errors import PadError, first_few, refuse_for
from pad_ensemble.core.progress import log
from pad_ensemble.members.member import Member
from pad_ensemble.members.needs import why_unscorable
from pad_ensemble.members.roster import Roster
from pad_ensemble.metrics import probability
from pad_ensemble.metrics.videos import pool_by_clip
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Split
from pad_ensemble.workspace.selections import Selection


def member_scores(
    workspace: Workspace, members: Sequence[Member], selection: Selection, device: str | None = None
) -> Floats:
    """samples x members. An unreadable sample has NaN."""
    table = row_scores(workspace, members, selection, device)
    if len(table) == selection.count:
        return table
    columns = zip(members, table.T, strict=True)
    return np.column_stack([pool_by_clip(scores, selection.sample_of_row, each.pooling) for each, scores in columns])


def row_scores(
    workspace: Workspace, members: Sequence[Member], selection: Selection, device: str | None = None
) -> Floats:
    """rows x members: a clip has a score for each of its frames."""
    for member in members:
        refuse_for(why_unscorable(workspace, member, selection.splits))
    roster, table, start = Roster(workspace), np.empty((len(selection.rows), len(members))), 0
    for split in selection.splits:
        missing = [member for member in members if not roster.has_scores(member, split)]
        computed = _computed(workspace, missing, split, device) if missing else {}
        for column, member in enumerate(members):
            scores = computed[member.name] if member.name in computed else roster.scores(member, split)
            table[start : start + split.rows, column] = scores
        start += split.rows
    return table


def _computed(workspace: Workspace, members: Sequence[Member], split: Split, device: str | None) -> dict[str, Floats]:
    from pad_ensemble.inference.scoring import Scorer, logits_by_copy, score_rows
    from pad_ensemble.training.ranks import Ranks

    ranks, store = Ranks.join(device), workspace.splits.store(split)
    copies = {member.name: member.scorers(workspace, ranks.device) for member in members}
    assigned = {member.name: member.copy_of_rows(workspace, split) for member in members}
    together, apart = ([name for name in copies if (assigned[name] is None) == side] for side in (True, False))
    log.info(f"Scoring the {split.samples:,} samples of {split.name} with {first_few(copies)}")

    def logits_of(rows: Codes) -> Floats:
        """Members that score every row share one reading of the faces."""
        shared = (
            [score_rows([Scorer.mean_of(copies[name]) for name in together], store, rows, split.name)]
            if together
            else []
        )
        return np.column_stack(
            [*shared, *(logits_by_copy(copies[name], assigned[name], store, rows, split.name) for name in apart)]
        )

    readable, scores = np.flatnonzero(store.holds("rgb")), {}
    for name, logits in zip(together + apart, ranks.shared_out(logits_of, readable).T, strict=True):
        if not np.isfinite(logits).all():
            raise PadError(f"The scores of {name} on {split.name} are not all finite. Train again.")
        scores[name] = np.full(split.rows, np.nan)
        scores[name][readable] = probability(logits)

    def save() -> None:
        for member in members:
            Roster(workspace).save_scores(member, split, scores[member.name])

    ranks.on_first(save)
    return scores
