"""Members' scores on a selection, computed where they are not cached. torch is imported only to compute some."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from pad_ensemble.data.store import Store
    from pad_ensemble.training.ranks import Ranks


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
    roster, table, start = Roster(workspace), np.empty((len(selection.rows), len(members)), order="F"), 0
    for split in selection.splits:
        missing = [member for member in members if not roster.has_scores(member, split)]
        computed = _computed(workspace, missing, split, device) if missing else {}
        for column, member in enumerate(members):
            scores = computed[member.name] if member.name in computed else roster.scores(member, split)
            table[start : start + split.rows, column] = scores
        start += split.rows
    return table


def _computed(workspace: Workspace, members: Sequence[Member], split: Split, device: str | None) -> dict[str, Floats]:
    from pad_ensemble.training.ranks import Ranks

    ranks = Ranks.join(device)
    log.info(f"Scoring the {split.samples:,} samples of {split.name} with {first_few(each.name for each in members)}")
    readable, scores = np.flatnonzero(workspace.splits.store(split).holds("rgb")), {}
    for name, logits in _logits(workspace, members, split, readable, ranks).items():
        if not np.isfinite(logits).all():
            raise PadError(f"The scores of {name} on {split.name} are not all finite. Train or add it again.")
        scores[name] = np.full(split.rows, np.nan)
        scores[name][readable] = probability(logits)

    def save() -> None:
        for member in members:
            Roster(workspace).save_scores(member, split, scores[member.name])

    ranks.on_first(save)
    return scores


def _logits(
    workspace: Workspace, members: Sequence[Member], split: Split, rows: Codes, ranks: Ranks
) -> dict[str, Floats]:
    from pad_ensemble.inference.scoring import Scorer, logits_by_copy, score_rows

    def store_for(some: Iterable[Member]) -> Store:
        return workspace.splits.store_reaching(
            split, max(facts.views.margin for each in some if (facts := each.facts()))
        )

    logits, scoring_every_row = {}, []
    for member in members:
        assigned = member.copy_of_rows(workspace, split)
        if (table := ranks.on_first(partial(member.logits_at_hand, workspace, split, ranks.device))) is not None:
            logits[member.name] = table[rows].mean(axis=1) if assigned is None else table[rows, assigned[rows]]
        elif assigned is None:
            scoring_every_row.append(member)
        else:
            by_copy = partial(
                logits_by_copy, member.scorers(workspace, ranks.device), assigned, store_for([member]), what=split.name
            )
            logits[member.name] = ranks.shared_out(by_copy, rows)
    if scoring_every_row:
        # These share one reading of the faces.
        scorers = [Scorer.mean_of(member.scorers(workspace, ranks.device)) for member in scoring_every_row]
        table = ranks.shared_out(partial(score_rows, scorers, store_for(scoring_every_row), what=split.name), rows)
        logits |= {member.name: column for member, column in zip(scoring_every_row, table.T, strict=True)}
    return logits
