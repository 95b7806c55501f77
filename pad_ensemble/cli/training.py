"""`train-member`, `add-member`, `score` and `distill`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import pad_ensemble as pad
from pad_ensemble.cli import options as o
from pad_ensemble.cli.printing import show
from pad_ensemble.recipes.files import parse_changes

if TYPE_CHECKING:
    from pad_ensemble.members.member import Member


def train_member(
    recipe: Annotated[str, Argument(help="A built-in member, a TOML recipe, timm:NAME or module:callable.")],
    name: Annotated[str | None, Option("--as", metavar="NAME", help="The name to keep it under.")] = None,
    epochs: o.Epochs = None,
    changes: o.Changes = None,
    schedule: o.Schedule = None,
    no_pretrained: o.NoPretrained = False,
    weights: o.Weights = None,
    init_from: Annotated[str | None, Option(metavar="MEMBER", help="Start from a member: its name or folder.")] = None,
    force: Annotated[bool, Option("--force", help="Replace the member of this name.")] = False,
    folds: o.Folds = None,
    by: o.FoldBy = None,
    data: o.Data = None,
    seed: o.Seed = 0,
    device: o.Device = None,
    devices: o.Devices = None,
    trust_code: o.TrustCode = False,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Train one member and cache its held-out scores."""
    options = pad.TrainOptions(
        epochs=epochs,
        changes=parse_changes(changes or []),
        schedule=schedule,
        seed=seed,
        device=device,
        pretrained=not no_pretrained,
        weights=weights,
        force=force,
        init_from=init_from,
        data=o.comma_separated(data),
        folds=folds,
        by=by,
        devices=o.comma_separated(devices),
    )
    show(pad.train_member(pad.Workspace(workspace, trust_code), recipe, name, options), as_json, member_lines)


def add_member(
    recipe: Annotated[str, Argument(help="A kind of member that needs no training, or a TOML recipe of one.")],
    name: Annotated[str | None, Option("--as", metavar="NAME", help="The name to keep it under.")] = None,
    force: Annotated[bool, Option("--force", help="Replace the member of this name.")] = False,
    device: o.Device = None,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Add a member that needs no training, and cache its val scores."""
    show(pad.add_member(pad.Workspace(workspace), recipe, name, force, device), as_json, member_lines)


def score(
    members: Annotated[list[str] | None, Argument(help="By default, every trained member.")] = None,
    split: o.TestSplit = None,
    device: o.Device = None,
    trust_code: o.TrustCode = False,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Cache members' scores on a split."""
    scores = pad.score(pad.Workspace(workspace, trust_code), members or [], split, device)
    counts = {name: len(column) for name, column in scores.items()}
    show(counts, as_json, lambda counts: [f"{name}: {count:,} scores cached" for name, count in counts.items()])


def distill(
    student: Annotated[str, Option(metavar="NAME", help="A built-in member, a TOML recipe or timm:NAME.")],
    name: Annotated[str | None, Option("--as", metavar="NAME", help="By default, NAME-student.")] = None,
    epochs: o.Epochs = None,
    changes: o.Changes = None,
    schedule: o.Schedule = None,
    no_pretrained: o.NoPretrained = False,
    weights: o.Weights = None,
    force: Annotated[bool, Option("--force", help="Replace the student of this name.")] = False,
    seed: o.Seed = 0,
    device: o.Device = None,
    trust_code: o.TrustCode = False,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Train one member on the current fusion's scores. It may well do no better than training alone."""
    options = pad.TrainOptions(
        epochs=epochs,
        changes=parse_changes(changes or []),
        schedule=schedule,
        seed=seed,
        device=device,
        pretrained=not no_pretrained,
        weights=weights,
        force=force,
    )
    show(pad.distill(pad.Workspace(workspace, trust_code), student, name, options), as_json, member_lines)


def member_lines(member: Member) -> list[str]:
    return [f"{member.name}: {member.describe()}"]
