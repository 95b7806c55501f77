"""`status` and `list`."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pad_ensemble as pad
from pad_ensemble.cli import options as o
from pad_ensemble.cli.data import dataset_lines
from pad_ensemble.cli.printing import megabytes, show, table, with_interval
from pad_ensemble.core.errors import first_few
from pad_ensemble.core.progress import duration, percent

if TYPE_CHECKING:
    from pad_ensemble.stages.status import MemberStatus, Status


def status(
    metric: o.MetricText = None,
    positive: o.Positive = None,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Show the members, fusions and submissions, and what comes next."""
    show(
        pad.status(pad.Workspace(workspace), metric, positive), as_json, lambda status: _status_lines(status, workspace)
    )


def list_recipes(workspace: o.WorkspaceFolder = None, as_json: o.Json = False) -> None:
    """Show the built-in members, strategies, pipelines and formats."""
    from pad_ensemble.recipes.catalogue import catalogue

    show(catalogue(), as_json, _catalogue_lines)


def _status_lines(status: Status, named: Path | None) -> Iterator[str]:
    yield f"Workspace {status.workspace}" + ("" if status.dataset.splits else " is empty.")
    if status.dataset.splits:
        yield from ["", *dataset_lines(status.dataset)]
    for lines in (_member_lines(status), _fusion_lines(status), _submission_lines(status)):
        yield from ["", *lines] if lines else []
    elsewhere = f" --workspace {shlex.quote(str(named))}" if named else ""
    yield f"\nNext: pad-ensemble {status.next.replace(', or ', f'{elsewhere}, or ')}{elsewhere}"


def _member_lines(status: Status) -> list[str]:
    """The best comes first."""
    sign = -1 if status.metric.higher_is_better else 1
    members = sorted(
        status.members, key=lambda each: (each.figure is None, sign * (each.figure or 0), -(each.val_auc or 0))
    )
    rows_differ = len({member.held_out for member in members}) > 1
    rows = [
        [
            member.name,
            "" if status.metric.name == "auc" else percent(member.figure),
            "-" if member.val_auc is None else f"{member.val_auc:.4f}",
            member.held_out if rows_differ else "",
            "" if member.seconds is None else duration(member.seconds),
            "" if member.flops is None else f"{member.flops / 1e9:.3g}",
            megabytes(member.disk_bytes),
            member.origin + (", out of date" if member.out_of_date else ""),
            ", ".join(member.sources) if len(status.dataset.sources) > 1 else "",
            ", ".join(member.scored),
            _settings(member),
        ]
        for member in members
    ]
    header = [
        "member",
        str(status.metric),
        "AUC",
        "rows",
        "time",
        "GFLOPs",
        "disk",
        "state",
        "data",
        "scores",
        "settings",
    ]
    lines = ["Members, on the rows that each has held out:", *table(header, rows)] if rows else []
    return lines + [f"{name} has a new run in training, or interrupted." for name in status.unfinished]


def _settings(member: MemberStatus) -> str:
    changes = [f"{key}={value}" for key, value in member.changes.items()]
    return " ".join([member.recipe, *changes] if member.recipe and member.recipe != member.name else changes)


def _fusion_lines(status: Status) -> list[str]:
    rows = [
        [
            fusion.name + (" *" if fusion.current else ""),
            with_interval(fusion.figures.out_of_fold, fusion.figures.interval),
            percent(fusion.figures.fitted),
            str(fusion.metric),
            len(fusion.members),
            f"out of date: {fusion.out_of_date}" if fusion.out_of_date else "",
        ]
        for fusion in status.fusions
    ]
    steadied = any(fusion.metric.name == "tpr" for fusion in status.fusions)
    note = ["Out of fold, TPR is the mean over thresholds around that FPR."] if steadied else []
    return [*table(["fusion", "out of fold", "fitted", "metric", "members", ""], rows), *note] if rows else []


def _submission_lines(status: Status) -> list[str]:
    return [
        line
        for each in status.submissions
        for line in (
            f"{each.written:%Y-%m-%d %H:%M}  {each.file.name}, {each.rows:,} rows: "
            f"{each.fusion} of {first_few(each.members, 8)}",
            f"  Again: {each.again}" if each.again else f"  Out of date: {each.out_of_date}.",
        )
    ]


def _catalogue_lines(kinds: dict[str, dict[str, dict[str, str]]]) -> Iterator[str]:
    for kind, recipes in kinds.items():
        folder = Path(next(iter(recipes.values()))["file"]).parent
        rows = [
            [name, each["description"] + (f" [weights: {each['licence']}]" if each["licence"] else "")]
            for name, each in recipes.items()
        ]
        yield from table([kind.upper(), f"recipes in {folder}"], rows)
        yield ""
