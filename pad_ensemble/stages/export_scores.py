"""`export-scores`: members' scores for a teammate, in the table that `import_scores` takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pad_ensemble.core.errors import PadError
from pad_ensemble.core.wording import either, option
from pad_ensemble.data.score_writing import header_line, starts_with, table_rows
from pad_ensemble.data.tables import opened
from pad_ensemble.fusion import Scale
from pad_ensemble.members.fused import holding_out, select
from pad_ensemble.members.member import Member
from pad_ensemble.members.needs import scorable
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.scores import member_scores
from pad_ensemble.submissions.unreadable import with_stand_in
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.selections import Selection


@dataclass(frozen=True)
class ExportedScores:
    file: Path
    split: str
    rows: int
    members: dict[str, Scale]
    notes: list[str]


def export_scores(
    workspace: Workspace,
    split: str | None,
    out: str | Path,
    members: Sequence[str] = (),
    unreadable_score: float | None = None,
    device: str | None = None,
) -> ExportedScores:
    """Write the table that `import_scores` takes; higher means attack. Trained members are scored if need be."""
    chosen, out = select(workspace, split, members), Path(out)
    records, notes = _members_to_export(workspace, chosen, members)
    samples, scales = chosen.samples, {member.name: member.scale for member in records}
    columns = [name for name in ("id", "label", "subject", "video", "domain") if name in samples]
    header = header_line(columns, list(scales))
    workspace.outputs.require_replaceable(out, "table of these members", lambda file: starts_with(file, header))
    scores = with_stand_in(member_scores(workspace, records, chosen, device), samples["id"], unreadable_score)
    with workspace.outputs.writing(out) as draft, opened(draft, "wt") as stream:
        stream.write(header)
        stream.writelines(table_rows(samples[columns], scores))
    if raw := [name for name, scale in scales.items() if scale == "raw"]:
        notes.append(
            f"Some scores are not probabilities. Import those with: {option('scale', 'raw')} "
            f"{option('members', ','.join(raw))}"
        )
    return ExportedScores(out, chosen.name, len(samples), scales, notes)


def _members_to_export(workspace: Workspace, chosen: Selection, names: Sequence[str]) -> tuple[list[Member], list[str]]:
    roster, notes = Roster(workspace), list[str]()
    if names:
        return roster.named(names), notes
    members = scorable(workspace, holding_out(workspace, roster.all().values(), chosen, notes), chosen.splits, notes)
    if not members:
        raise PadError(
            " ".join(
                [f"No member has scores on {chosen.name}. Run {either('train-member', 'import-scores')} first.", *notes]
            )
        )
    return members, notes
