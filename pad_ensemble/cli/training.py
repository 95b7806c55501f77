"""`train-member`, `score` and `distill`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import pad_ensemble as pad
from pad_ensemble.cli import options as o
from pad_ensemble.cli.printing import show
from pad_ensemble.core.progress import duration
from pad_ensemble.recipes.files import parse_changes

if TYPE_CHECKING:
    from pad_ensemble.workspace.records import MemberRecord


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
    seed: o.Seed = 0,
    device: o.Device = None,
    trust_code: o.TrustCode = False,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Train one member and cache its val scores."""
    options = pad.TrainOptions(
        epochs, parse_changes(changes or []), schedule, seed, device, not no_pretrained, weights, init_from, force
    )
    show(pad.train_member(pad.Workspace(workspace, trust_code), recipe, name, options), as_json, member_lines)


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
    """Train one member on what the current fusion says of train."""
    options = pad.TrainOptions(
        epochs, parse_changes(changes or []), schedule, seed, device, not no_pretrained, weights, force=force
    )
    show(pad.distill(pad.Workspace(workspace, trust_code), student, name, options), as_json, member_lines)


def member_lines(member: "MemberRecord") -> list[str]:
    from pad_ensemble.imaging.views import Views

    training = member.training
    assert training is not None
    views = Views(**training.recipe["views"]).count
    return [
        f"{member.name}: val AUC {training.val_auc:.4f} at step {training.best_step:,}, {duration(training.seconds)}; "
        f"{training.parameters:,} parameters; a score takes {views} x {training.flops_per_view / 1e9:.3g} GFLOPs"
    ]
