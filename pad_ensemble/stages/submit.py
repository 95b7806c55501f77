"""`submit`: a fusion's scores, in the file that a leaderboard takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.progress import log
from pad_ensemble.core.roles import HELD_OUT, VAL
from pad_ensemble.core.torchrun import is_first_process
from pad_ensemble.core.wording import command, option
from pad_ensemble.data.direction import complement
from pad_ensemble.data.words import PUBLIC_VAL
from pad_ensemble.members.fused import fused_scores, select
from pad_ensemble.members.fusions import usable_fusion
from pad_ensemble.metrics import Metric, pool_by_video
from pad_ensemble.recipes.extending import load_recipe
from pad_ensemble.submissions import Format, Row, is_submission, write_checked
from pad_ensemble.submissions.rows import settled_rows
from pad_ensemble.submissions.unreadable import with_stand_in
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Fusion
from pad_ensemble.workspace.selections import Selection


@dataclass(frozen=True)
class SubmitOptions:
    # A built-in format or a TOML description.
    format: str | Path = "csv"
    # Joined in this order. By default, the only test split.
    splits: Sequence[str] = ()
    # The organisers' list, which then sets the rows, their order and the columns echoed.
    list_file: str | Path | None = None
    # By default, the current one.
    fusion: str | None = None
    # The probability of attack for an image that cannot be read. Without it, such an image is refused.
    unreadable_score: float | None = None
    device: str | None = None


@dataclass(frozen=True)
class Submission:
    file: Path
    rows: int
    format: str
    fusion: str
    splits: list[str]
    # What a high score in the file means: "attack" or "live".
    higher: str
    notes: list[str] = field(default_factory=list)


def submit(workspace: Workspace, out: str | Path, options: SubmitOptions | None = None) -> Submission:
    """Score what is missing, and write one finite score per listed sample. On an error `out` stays as it was."""
    options, out = options or SubmitOptions(), Path(out)
    checked_format(workspace, out, options)
    return submit_fusion(workspace, usable_fusion(workspace, options.fusion), out, options)


def submit_fusion(workspace: Workspace, fusion: Fusion, out: Path, options: SubmitOptions) -> Submission:
    """`out` has passed `checked_format`."""
    form = load_format(options.format)
    notes: list[str] = []
    splits = _chosen_splits(workspace, options.splits, fusion, notes)
    workspace.outputs.note_inputs([options.list_file])
    # The rows are settled first, so that a wrong list is refused before the long wait for scores.
    ids, entry_of_sample, order, columns = settled_rows(splits, form, options.list_file)

    fused = np.concatenate([fused_scores(workspace, fusion, split, options.device) for split in splits])
    needed = np.isin(entry_of_sample, order)
    fused[needed] = with_stand_in(fused[needed], ids[needed], options.unreadable_score)
    columns["score"] = pd.Series(_directed(pool_by_video(fused, entry_of_sample)[order], form))

    if is_first_process():
        rows: list[Row] = [list(row) for row in zip(*(columns[name].tolist() for name in form.columns), strict=True)]
        with workspace.outputs.writing(out) as draft:
            write_checked(draft, rows, form)
    names = [split.name for split in splits]
    notes += filter(None, [_other_metric(fusion, form), form.note])
    if left_out := entry_of_sample.max() + 1 - len(order):
        notes.append(f"{left_out:,} {form.per}s are not in {options.list_file}, and so are left out.")
    if VAL in names and PUBLIC_VAL in workspace.splits.dataset().splits:
        notes.append(
            f"This val was made from train. For the organisers' own, use {option('split', PUBLIC_VAL)} in its place."
        )
    for note in notes:
        log.warning(note)
    return Submission(out, len(order), str(options.format), fusion.name, names, form.higher, notes)


def load_format(name_or_file: str | Path) -> Format:
    return Format.checked(load_recipe("submissions", name_or_file), f"Format {name_or_file}")


def checked_format(workspace: Workspace, out: Path, options: SubmitOptions) -> Format:
    """The format asked for, once it is sure that `out` can be such a file."""
    form = load_format(options.format)
    if out.suffix.lower() == ".gz" or (out.suffix.lower() == ".zip" and not form.zip_entry):
        raise PadError(
            f"Format {options.format} is no {out.suffix} file. Give {option('out')} another ending, or set "
            f"{option('format')}."
        )
    if options.list_file and out.exists() and Path(options.list_file).exists() and out.samefile(options.list_file):
        raise PadError(f"{out} is the organisers' list, which would be lost. Give {option('out')} another name.")
    workspace.outputs.require_replaceable(out, "submission of this format", lambda file: is_submission(file, form))
    return form


def _chosen_splits(workspace: Workspace, names: Sequence[str], fusion: Fusion, notes: list[str]) -> list[Selection]:
    """Unless it is asked for, the test split of an added source stays out of a leaderboard's file."""
    chosen = list(dict.fromkeys(select(workspace, name, fusion=fusion) for name in names)) or [select(workspace, None)]
    first, *others = chosen[0].splits
    if others and not names:
        chosen = [workspace.splits.select(f"{first.source}/{first.role}")]
        notes.append(
            f"This is the {first.role} split of {first.source} alone. To add "
            f"{first_few(each.name for each in others)}, give {option('split', first.role)}."
        )
    if HELD_OUT not in names and (short := [split for each in chosen for split in each.splits if split.skipped]):
        raise PadError(
            f"{short[0].skipped:,} unreadable images were left out of {short[0].name}, so its rows would be "
            "incomplete. Fix them, or add its list as a test split "
            f"({command('prepare', 'LIST', option('split', 'NAME'))}) and use {option('unreadable-score')}."
        )
    return chosen


def _directed(p_attack: Floats, form: Format) -> Floats:
    if not np.isfinite(p_attack).all():
        raise PadError("The fusion gave scores that are not finite. Run fuse again.")
    return p_attack if form.higher == "attack" else complement(p_attack)


def _other_metric(fusion: Fusion, form: Format) -> str | None:
    def words(metric: Metric) -> str:
        return f"{metric} with {metric.positive} positive" if metric.name == "tpr" else str(metric)

    wanted = form.ranked_by()
    if wanted is None or words(wanted) == words(fusion.metric):
        return None
    return (
        f"Fusion {fusion.name} was fitted for {words(fusion.metric)}, but this format is judged by {words(wanted)}. "
        f"To fit for that: {command('fuse', option('metric', form.metric), option('positive', form.positive))}"
    )
