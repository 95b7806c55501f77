"""`run` and `demo`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import pad_ensemble as pad
from pad_ensemble.cli import options as o
from pad_ensemble.cli.fusing import evaluation_lines, fused_lines
from pad_ensemble.cli.printing import show
from pad_ensemble.cli.training import member_lines
from pad_ensemble.recipes.files import parse_changes

if TYPE_CHECKING:
    from pad_ensemble.stages.run import Outcome


def run(
    pipeline: Annotated[str, Argument(help="A built-in pipeline (see list) or a TOML recipe.")],
    source: Annotated[Path | None, Argument(help="The data set. By default, the one already prepared.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default, submission.csv in the workspace.")] = None,
    split: o.TestSplit = None,
    epochs: o.Epochs = None,
    changes: Annotated[
        list[str] | None, Option("--set", metavar="MEMBER.KEY=VALUE", help="Override a key; * is every member.")
    ] = None,
    schedule: o.Schedule = None,
    no_pretrained: o.NoPretrained = False,
    force: Annotated[bool, Option("--force", help="Retrain members that are already finished.")] = False,
    folds: o.Folds = None,
    by: o.FoldBy = None,
    data: o.Data = None,
    without: Annotated[str | None, Option(metavar="A,B", help="Members of the pipeline to leave out.")] = None,
    cropped: o.Cropped = False,
    detect: o.Detect = False,
    detector: o.DetectorName = None,
    metric: o.MetricText = None,
    positive: o.Positive = None,
    protocol: o.Protocol = None,
    live_label: o.LiveLabel = None,
    columns: o.Columns = None,
    skip_unreadable: o.SkipUnreadable = False,
    unreadable_score: o.UnreadableScore = None,
    seed: o.Seed = 0,
    device: o.Device = None,
    devices: o.Devices = None,
    trust_code: o.TrustCode = False,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Prepare, train, fuse and submit in one go."""
    options = pad.RunOptions(
        prepare=pad.PrepareOptions(
            pad.ReadOptions(protocol=protocol, live_label=live_label, columns=o.named_columns(columns)),
            seed=seed,
            skip_unreadable=skip_unreadable,
            cropped=cropped,
            detector=o.chosen_detector(detect, detector),
        ),
        train=pad.TrainOptions(
            epochs=epochs,
            changes=parse_changes(changes or []),
            schedule=schedule,
            seed=seed,
            device=device,
            pretrained=not no_pretrained,
            force=force,
            data=o.comma_separated(data),
            folds=folds,
            by=by,
        ),
        devices=o.comma_separated(devices),
        metric=metric,
        positive=positive,
        split=split,
        out=out,
        without=o.comma_separated(without),
        unreadable_score=unreadable_score,
    )
    show(pad.run(pad.Workspace(workspace, trust_code), pipeline, source, options), as_json, _outcome_lines)


def demo(
    workspace: Annotated[Path, Option(metavar="DIR", help="Where the demo keeps everything.")] = Path("pad-demo"),
    seed: o.Seed = 0,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """The whole job on synthetic images, with no download."""
    caveat = "These figures are of synthetic images. They show that everything works, and say nothing of real faces."
    show(pad.demo(pad.Workspace(workspace), seed, device), as_json, lambda outcome: [*_outcome_lines(outcome), caveat])


def _outcome_lines(outcome: Outcome) -> Iterator[str]:
    for member in outcome.members:
        yield from member_lines(member)
    for fused in outcome.fusions:
        yield from ["", *fused_lines(fused)]
    if outcome.evaluation:
        yield from ["", *evaluation_lines(outcome.evaluation)]
    yield f"\nThe current fusion is {outcome.current}."
    if submission := outcome.submission:
        yield f"Wrote {submission.rows:,} scores to {submission.file}"
