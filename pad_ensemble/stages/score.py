"""`score`: members' scores on a split, cached for the other commands."""

from collections.abc import Sequence

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError
from pad_ensemble.core.progress import log
from pad_ensemble.core.wording import command
from pad_ensemble.members.fused import holding_out, select
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.scores import member_scores
from pad_ensemble.workspace import Workspace


def score(
    workspace: Workspace, members: Sequence[str] = (), split: str | None = None, device: str | None = None
) -> dict[str, Floats]:
    """Each member's p_attack, in the split's order; NaN for an unreadable image. By default, all that see images."""
    roster, chosen = Roster(workspace), select(workspace, split, members)
    scoring = roster.named(members) or [member for member in roster.all().values() if member.facts()]
    if not scoring:
        raise PadError(f"There is no trained member to score with. Run {command('train-member')} first.")
    notes: list[str] = []
    scoring = holding_out(workspace, scoring, chosen, notes)
    for note in notes:
        log.warning(note)
    table = member_scores(workspace, scoring, chosen, device)
    return {member.name: column for member, column in zip(scoring, table.T, strict=True)}
