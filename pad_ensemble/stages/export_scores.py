"""Writing members' scores for a teammate, in the table that `import_scores` takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.data.score_tables import header_line, starts_with, table_rows
from pad_ensemble.data.tables import opened
from pad_ensemble.fusion import Scale
from pad_ensemble.stages.score import member_scores
from pad_ensemble.stages.splits import chosen_test_split
from pad_ensemble.stages.unreadable import with_stand_in
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import MemberRecord, Split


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
    chosen, out = chosen_test_split(workspace, split), Path(out)
    records, notes = _members_to_export(workspace, chosen, members)
    samples, scales = workspace.splits.samples(chosen), {member.name: member.scale for member in records}
    columns = [name for name in ("id", "label", "subject", "video") if name in samples]
    header = header_line(columns, list(scales))
    workspace.outputs.require_replaceable(out, "table of these members", lambda file: starts_with(file, header))
    scores = with_stand_in(member_scores(workspace, records, chosen, device), samples["id"], unreadable_score)
    with workspace.outputs.writing(out) as draft, opened(draft, "wt") as stream:
        stream.write(header)
        stream.writelines(table_rows(samples[columns], scores))
    if raw := [name for name, scale in scales.items() if scale == "raw"]:
        notes.append(f"Some scores are not probabilities. Import those with: --scale raw --members {','.join(raw)}")
    return ExportedScores(out, chosen.name, len(samples), scales, notes)


def _members_to_export(
    workspace: Workspace, split: Split, names: Sequence[str]
) -> tuple[list[MemberRecord], list[str]]:
    if names:
        return [workspace.members[name] for name in dict.fromkeys(names)], []
    members = workspace.members.all()
    lacking = [
        name
        for name, member in members.items()
        if not (workspace.members.has_scores(member, split) or (member.training and split.modalities))
    ]
    if len(lacking) == len(members):
        raise PadError(f"No member has scores on {split.name}. Run train-member or import-scores first.")
    notes = [f"Without scores on {split.name}, and so left out: {first_few(lacking)}."] if lacking else []
    return [member for name, member in members.items() if name not in lacking], notes
