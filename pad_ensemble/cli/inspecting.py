"""`status` and `list`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pad_ensemble as pad
from pad_ensemble.cli import options as o
from pad_ensemble.cli.data import dataset_lines
from pad_ensemble.cli.printing import show, table
from pad_ensemble.core.progress import percent

if TYPE_CHECKING:
    from pad_ensemble.stages.status import Status


def status(workspace: o.WorkspaceFolder = None, as_json: o.Json = False) -> None:
    """Show what the workspace holds and what comes next."""
    show(pad.status(pad.Workspace(workspace)), as_json, _status_lines)


def list_recipes(workspace: o.WorkspaceFolder = None, as_json: o.Json = False) -> None:
    """Show the built-in members, strategies, pipelines and formats, with the licences of their weights."""
    from pad_ensemble.recipes.catalogue import catalogue

    show(catalogue(), as_json, _catalogue_lines)


def _status_lines(status: Status) -> Iterator[str]:
    yield f"Workspace {status.workspace}" + ("" if status.dataset.splits else " is empty.")
    if status.dataset.splits:
        yield from ["", *dataset_lines(status.dataset)]
    members = [
        [
            member.name,
            member.origin + (", out of date" if member.out_of_date else ""),
            "-" if member.val_auc is None else f"{member.val_auc:.4f}",
            ", ".join(member.sources) if len(status.dataset.sources) > 1 else "",
            ", ".join(member.scored),
        ]
        for member in status.members
    ] + [[name, "new run in training, or interrupted", "-", "", ""] for name in status.unfinished]
    if members:
        yield from [
            "",
            *table(
                ["member", "state", "held-out AUC", "data" if len(status.dataset.sources) > 1 else "", "scores"],
                members,
            ),
        ]
    fusions = [
        [
            fusion.name + (" *" if fusion.current else ""),
            len(fusion.members),
            str(fusion.metric),
            percent(fusion.figures.fitted),
            percent(fusion.figures.out_of_fold),
            f"out of date: {fusion.out_of_date}" if fusion.out_of_date else "",
        ]
        for fusion in status.fusions
    ]
    if fusions:
        yield from ["", *table(["fusion", "members", "metric", "fitted", "out of fold", ""], fusions)]
    yield f"\nNext: pad-ensemble {status.next}"


def _catalogue_lines(kinds: dict[str, dict[str, dict[str, str]]]) -> Iterator[str]:
    for kind, recipes in kinds.items():
        folder = Path(next(iter(recipes.values()))["file"]).parent
        rows = [
            [name, each["description"] + (f" [weights: {each['licence']}]" if each["licence"] else "")]
            for name, each in recipes.items()
        ]
        yield from table([kind.upper(), f"recipes in {folder}"], rows)
        yield ""
