"""`submit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

import pad_ensemble as pad
from pad_ensemble.cli import options as o
from pad_ensemble.cli.printing import show

if TYPE_CHECKING:
    from pad_ensemble.stages.submit import Submission


def submit(
    out: Annotated[Path, Option(metavar="FILE", help="The file to write.")],
    like: Annotated[
        Path | None, Option(metavar="FILE", help="The organisers' sample submission, for header, ids and order.")
    ] = None,
    higher: Annotated[
        Literal["live", "attack"] | None, Option(help="What a high score means, where no format says.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option("--column", metavar="OURS=THEIRS", help="The sample's id or score, as in score=target."),
    ] = None,
    values: Annotated[
        Literal["score", "decision", "centred"],
        Option(help="Scores; 0 or 1; or scores moved so that the threshold lies at 0.5."),
    ] = "score",
    format_: Annotated[str, Option("--format", help="A built-in format (see list) or a TOML description.")] = "csv",
    split: Annotated[
        str | None, Option(metavar="A,B", help="Splits to join, in order. By default, the only test split.")
    ] = None,
    list_file: Annotated[
        Path | None, Option("--list", metavar="FILE", help="The organisers' list, for order and echoed columns.")
    ] = None,
    fusion: Annotated[str | None, Option(metavar="NAME", help="By default, the current one.")] = None,
    join: Annotated[
        str | None, Option(metavar="A,B", help="Workspaces of further protocols, whose rows follow.")
    ] = None,
    unreadable_score: o.UnreadableScore = None,
    device: o.Device = None,
    trust_code: o.TrustCode = False,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Write the current fusion's scores for a leaderboard."""
    options = pad.SubmitOptions(
        format=format_,
        splits=o.comma_separated(split),
        list_file=list_file,
        fusion=fusion,
        unreadable_score=unreadable_score,
        device=device,
        like=like,
        higher=higher,
        columns=o.named_columns(columns),
        values=values,
        join=o.comma_separated(join),
    )
    show(pad.submit(pad.Workspace(workspace, trust_code), out, options), as_json, _submission_lines)


def _submission_lines(done: Submission) -> list[str]:
    return [
        f"Wrote {done.rows:,} {'decisions' if done.values == 'decision' else 'scores'} to {done.file}",
        f"Fusion {done.fusion} on {', '.join(done.splits)}; higher means {done.higher}.",
    ]
