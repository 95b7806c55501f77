"""`import-scores` and `export-scores`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

import pad_ensemble as pad
from pad_ensemble.cli import options as o
from pad_ensemble.cli.printing import show
from pad_ensemble.core.errors import first_few

if TYPE_CHECKING:
    from pad_ensemble.stages.export_scores import ExportedScores
    from pad_ensemble.stages.import_scores import ImportedScores

Members = Annotated[str | None, Option(metavar="A,B", help="By default, all.")]


def import_scores(
    files: Annotated[list[Path], Argument(help="A table of id[,label][,subject],MEMBER..., or a file per member.")],
    split: Annotated[
        str, Option(metavar="NAME", help="val, held-out or a test split. A new one is made without images.")
    ],
    higher: Annotated[Literal["live", "attack"], Option(help="What a high score in the files means.")],
    scale: Annotated[
        Literal["probability", "raw"] | None,
        Option(help="raw for logits and other unbounded scores. By default as stored, or else probability."),
    ] = None,
    members: Members = None,
    names: Annotated[str | None, Option("--as", metavar="A,B", help="The names to keep them under.")] = None,
    labels: Annotated[Path | None, Option(metavar="FILE", help="The labels, where the scores have none.")] = None,
    live_label: o.LiveLabel = None,
    columns: o.Columns = None,
    ids: Annotated[Path | None, Option(metavar="FILE", help="The list whose order a .npy file follows.")] = None,
    force: Annotated[
        bool, Option("--force", help="Replace members of the same name, and correct labels and subjects.")
    ] = False,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Add members from other people's scores."""
    options = pad.ImportOptions(
        higher=higher,
        scale=scale,
        members=o.comma_separated(members),
        names=o.comma_separated(names),
        labels=labels,
        live_label=live_label,
        force=force,
        columns=o.named_columns(columns),
        ids=ids,
    )
    show(pad.import_scores(pad.Workspace(workspace), files, split, options), as_json, _imported_lines)


def export_scores(
    out: Annotated[Path, Option(metavar="FILE", help="The CSV to write; gzipped if it ends in .gz.")],
    split: o.TestSplit = None,
    members: Members = None,
    unreadable_score: o.UnreadableScore = None,
    device: o.Device = None,
    trust_code: o.TrustCode = False,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Write members' scores as the table that import-scores takes."""
    opened = pad.Workspace(workspace, trust_code)
    exported = pad.export_scores(opened, split, out, o.comma_separated(members), unreadable_score, device)
    show(exported, as_json, _exported_lines)


def _imported_lines(imported: ImportedScores) -> Iterator[str]:
    yield f"{imported.split}: {imported.samples:,} samples"
    for outcome in dict.fromkeys(imported.members.values()):
        names = [name for name, its_outcome in imported.members.items() if its_outcome == outcome]
        yield f"{outcome.capitalize()}: {first_few(names, 8)}"
    yield from imported.notes


def _exported_lines(exported: ExportedScores) -> Iterator[str]:
    yield f"Wrote {exported.rows:,} rows of {exported.split} to {exported.file}; higher means attack."
    yield f"Members: {first_few(exported.members, 8)}"
    yield from exported.notes
