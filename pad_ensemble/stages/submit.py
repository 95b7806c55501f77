"""`submit`: a fusion's scores, in the file that a leaderboard takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError, first_few, unknown
from pad_ensemble.core.progress import log
from pad_ensemble.core.roles import HELD_OUT, MAIN_SOURCE, VAL
from pad_ensemble.core.torchrun import is_first_process
from pad_ensemble.core.wording import command, option
from pad_ensemble.data.direction import complement
from pad_ensemble.data.readers import OPEN
from pad_ensemble.data.typed_tables import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES
from pad_ensemble.data.words import PUBLIC_VAL
from pad_ensemble.members.drift import drift_notes
from pad_ensemble.members.fused import judged_by, select, video_threshold
from pad_ensemble.members.fusions import usable_fusion
from pad_ensemble.metrics import Metric, pool_by_video
from pad_ensemble.recipes.extending import load_recipe
from pad_ensemble.recipes.files import is_recipe_file
from pad_ensemble.submissions import Format, Row, is_submission, write_checked
from pad_ensemble.submissions.like import format_like
from pad_ensemble.submissions.rows import SettledRows, joined_samples, settled_rows
from pad_ensemble.submissions.unreadable import with_stand_in
from pad_ensemble.submissions.values import Values, as_values
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Fusion
from pad_ensemble.workspace.selections import Selection
from pad_ensemble.workspace.submitted import Submitted

NEVER_WRITTEN = (".gz", ".npy", *PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES)


@dataclass(frozen=True)
class SubmitOptions:
    # A built-in format or a TOML description.
    format: str | Path = "csv"
    # Joined in this order. By default, the only test split, after val where the format has that too.
    splits: Sequence[str] = ()
    # The organisers' list, which then sets the rows, their order and the columns echoed.
    list_file: str | Path | None = None
    # By default, the current one.
    fusion: str | None = None
    # The probability of attack for an image that cannot be read. Without it, such an image is refused.
    unreadable_score: float | None = None
    device: str | None = None
    # The organisers' sample submission, in place of a format and a list.
    like: str | Path | None = None
    # What a high score means to the leaderboard, where no format says.
    higher: Literal["attack", "live"] | None = None
    # The sample's columns `id` and `score`, where they cannot be told, as in {"score": "target"}.
    columns: Mapping[str, str] = field(default_factory=dict)
    values: Values = "score"
    # Workspaces of further protocols. Their rows follow, each scored by its own current fusion.
    join: Sequence[str | Path] = ()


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
    values: Values = "score"


@dataclass(frozen=True)
class _Part:
    """What one workspace adds to the file."""

    workspace: Workspace
    fusion: Fusion
    splits: list[Selection]
    rows: SettledRows


def submit(workspace: Workspace, out: str | Path, options: SubmitOptions | None = None) -> Submission:
    """Score what is missing, and write one finite score per listed sample. On an error `out` stays as it was."""
    options, out, notes = options or SubmitOptions(), Path(out), list[str]()
    form, list_file, listing = checked_format(workspace, out, options), options.like or options.list_file, None
    # The rows are settled first, so that a wrong list is refused before the long wait for scores.
    parts = []
    for each, name in [
        (workspace, options.fusion),
        *((Workspace(other, workspace.trust_code), None) for other in options.join),
    ]:
        fusion = usable_fusion(each, name)
        splits = chosen_splits(each, options.splits, form, notes, fusion)
        samples = joined_samples(splits)
        if options.like and options.higher:
            zipped = out.suffix.lower() == ".zip"
            form, listing = format_like(Path(options.like), options.higher, samples, options.columns, zipped)
            _require_replaceable(workspace, out, form)
        parts.append(_Part(each, fusion, splits, settled_rows(samples, form, list_file, listing)))
    workspace.outputs.note_inputs([list_file])

    rows = [row for part in parts for row in _rows(part, form, options)]
    notes += [note for part in parts for note in _notes(part, form, options)] + ([form.note] if form.note else [])
    for note in (notes := list(dict.fromkeys(notes))):
        log.warning(note)
    fusion, names = parts[0].fusion, [split.name for split in parts[0].splits]
    if is_first_process():
        with workspace.outputs.writing(out) as draft:
            write_checked(draft, rows, form)
        again = _to_make_again(
            replace(options, fusion=fusion.pinned_name, splits=options.splits if options.join else names)
        )
        workspace.submissions.add(
            Submitted(
                file=out.absolute(), written=datetime.now().astimezone(), rows=len(rows), options=again, fusion=fusion
            )
        )
    described = f"like {options.like}" if options.like else str(options.format)
    return Submission(out, len(rows), described, fusion.name, names, form.higher, notes, options.values)


def load_format(name_or_file: str | Path) -> Format:
    return Format.checked(load_recipe("submissions", name_or_file), f"Format {name_or_file}")


def checked_format(workspace: Workspace, out: Path, options: SubmitOptions) -> Format:
    """The format asked for, once it is sure that `out` can be such a file. A sample's own is known only later."""
    _check_options(options)
    form, suffix = load_format(options.format), out.suffix.lower()
    if suffix in NEVER_WRITTEN or (suffix == ".zip" and not (form.zip_entry or options.like)):
        raise PadError(
            f"Format {options.format} is no {out.suffix} file. Give {option('out')} another ending, or set "
            f"{option('format')}."
        )
    listed = options.like or options.list_file
    if listed and out.exists() and Path(listed).exists() and out.samefile(listed):
        raise PadError(f"{out} is the organisers' list, which would be lost. Give {option('out')} another name.")
    if options.like:
        return form
    if form.higher == "unconfirmed" and not options.higher:
        raise PadError(f"Say what a high score means, with {option('higher')}. {form.note or ''}".strip())
    if options.higher and form.higher not in ("unconfirmed", options.higher):
        raise PadError(f"In the format {options.format}, higher means {form.higher}. Leave out {option('higher')}.")
    _require_replaceable(workspace, out, form)
    return form.model_copy(update={"higher": options.higher or form.higher})


def chosen_splits(
    workspace: Workspace, names: Sequence[str], form: Format, notes: list[str], fusion: Fusion | None = None
) -> list[Selection]:
    """Unless it is asked for, the test split of an added source stays out of a leaderboard's file."""
    names = names or (_val_then_test(workspace, notes) if form.starts_with_val else ())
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


def _val_then_test(workspace: Workspace, notes: list[str]) -> list[str]:
    """Those that there are, as in a contest's first phase. Only a download's own val is known to be the organisers'."""
    dataset = workspace.splits.dataset()
    splits, is_download = dataset.in_use, dataset.layout not in ("", *OPEN)
    has_theirs = PUBLIC_VAL in splits or (is_download and VAL in splits and splits[VAL].origin == "source")
    if not has_theirs or set(dataset.test_splits) - {PUBLIC_VAL, "test"}:
        notes.append(
            f"This format holds the organisers' val and then test. Name the two with {option('split', 'A,B')}."
        )
        return []
    names = [name for name in (PUBLIC_VAL if PUBLIC_VAL in splits else VAL, "test") if name in splits]
    return [f"{MAIN_SOURCE}/{name}" if len(dataset.sources) > 1 else name for name in names]


def _check_options(options: SubmitOptions) -> None:
    if options.values not in get_args(Values):
        raise unknown("kind of values", options.values, get_args(Values))
    if options.higher not in (None, "attack", "live"):
        raise unknown("direction", str(options.higher), ["attack", "live"])
    if options.like and (options.list_file or options.format != SubmitOptions.format):
        raise PadError(
            f"{option('like')} sets the format and the rows. Leave out {option('format')} and {option('list')}."
        )
    if options.like and not options.higher:
        raise PadError(
            f"A sample does not say what a high score means. Look that up in the rules, and give "
            f"{option('higher', 'live')} or {option('higher', 'attack')}."
        )
    if options.columns and not options.like:
        raise PadError(f"{option('column')} names the columns of a sample. Give one with {option('like')}.")
    if options.join and (options.like or options.list_file):
        raise PadError(f"With {option('join')}, each workspace's rows keep their order. Give no sample and no list.")
    for folder in options.join:
        if not Path(folder).is_dir():
            raise PadError(f"There is no workspace {folder} to join.")


def _require_replaceable(workspace: Workspace, out: Path, form: Format) -> None:
    workspace.outputs.require_replaceable(out, "submission of this format", lambda file: is_submission(file, form))


def _rows(part: _Part, form: Format, options: SubmitOptions) -> list[Row]:
    (ids, entry_of_sample, order, columns), values = part.rows, options.values
    judged = [judged_by(part.workspace, part.fusion, split, options.device) for split in part.splits]
    fused, is_hard = map(np.concatenate, zip(*judged, strict=True))
    threshold = part.fusion.threshold
    if form.per == "video" and values != "score":
        threshold = video_threshold(part.workspace, part.fusion, options.device)
    needed, was_unreadable = np.isin(entry_of_sample, order), np.isnan(fused)
    fused[needed] = with_stand_in(fused[needed], ids[needed], options.unreadable_score)
    pooled, are_hard, are_unreadable = (
        pool_by_video(each, entry_of_sample)[order] for each in (fused, is_hard, was_unreadable)
    )
    # What the user gives an unreadable image is a probability, whose own threshold is 0.5.
    p_attack = np.where(
        are_unreadable == 1,
        as_values(pooled, values, 0.5, are_hard > 0),
        as_values(pooled, values, threshold, are_hard > 0.5),
    )
    scores = pd.Series(_directed(p_attack, form), dtype=int if values == "decision" else float)
    cells = ((scores if name == "score" else columns[name]).tolist() for name in form.columns)
    return [list(row) for row in zip(*cells, strict=True)]


def _notes(part: _Part, form: Format, options: SubmitOptions) -> list[str]:
    notes = list(filter(None, [_other_metric(part.fusion, form)]))
    if left_out := part.rows.entry_of_sample.max() + 1 - len(np.unique(part.rows.order)):
        notes.append(f"{left_out:,} {form.per}s are not in {options.like or options.list_file}, and so are left out.")
    if any(split.name == VAL for split in part.splits) and PUBLIC_VAL in part.workspace.splits.dataset().splits:
        notes.append(
            f"This val was made from train. For the organisers' own, use {option('split', PUBLIC_VAL)} in its place."
        )
    for split in part.splits:
        notes += drift_notes(part.workspace, part.fusion, split, options.device)
    return notes


def _to_make_again(options: SubmitOptions) -> dict[str, Any]:
    """Those that are not at their defaults, with paths that hold from any folder."""

    def absolute(file: str | Path | None) -> str | None:
        return None if file is None else str(Path(file).absolute())

    told = vars(options) | {
        "format": absolute(options.format) if is_recipe_file(options.format) else options.format,
        "like": absolute(options.like),
        "list_file": absolute(options.list_file),
        "join": tuple(map(absolute, options.join)),
        "columns": dict(options.columns),
        "splits": tuple(options.splits),
        "device": None,
    }
    return {name: value for name, value in told.items() if value != getattr(SubmitOptions(), name)}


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
