"""`submit`: a fusion's scores, in the file that a leaderboard takes."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.progress import log
from pad_ensemble.core.roles import TRAIN, VAL
from pad_ensemble.core.torchrun import is_first_process
from pad_ensemble.core.wording import command, option
from pad_ensemble.data.direction import complement
from pad_ensemble.data.ids import places
from pad_ensemble.data.typed_tables import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES
from pad_ensemble.data.words import OTHER_CLASS, PUBLIC_VAL
from pad_ensemble.members.drift import drift_notes
from pad_ensemble.members.fused import judged_by, video_threshold
from pad_ensemble.members.fusions import score_versions, usable_fusion
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.splits_to_submit import chosen_splits
from pad_ensemble.metrics import Metric, pool_by_video
from pad_ensemble.recipes.extending import load_recipe
from pad_ensemble.submissions import COMPLEMENT, Format, Row, is_submission, write_checked
from pad_ensemble.submissions.like import format_like
from pad_ensemble.submissions.options import SubmitOptions, check_options, to_make_again
from pad_ensemble.submissions.rows import SettledRows, joined_samples, settled_rows
from pad_ensemble.submissions.unreadable import with_stand_in
from pad_ensemble.submissions.values import Values, as_values
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Fusion, Split
from pad_ensemble.workspace.selections import Selection
from pad_ensemble.workspace.submitted import Submitted

NEVER_WRITTEN = (".gz", ".npy", ".npz", *PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES)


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

    @property
    def single_splits(self) -> list[Split]:
        return [split for each in self.splits for split in each.splits]


def submit(workspace: Workspace, out: str | Path, options: SubmitOptions | None = None) -> Submission:
    """Score what is missing, and write one finite score per listed sample. On an error `out` stays as it was."""
    options, out, notes = options or SubmitOptions(), Path(out), list[str]()
    form, list_file, listing = checked_format(workspace, out, options), options.like or options.list_file, None
    if len({Path(each).resolve() for each in (workspace.root, *options.join)}) <= len(options.join):
        raise PadError(f"{option('join')} names a workspace twice, or this one. Name each of the others once.")
    # The rows are settled first, so that a wrong list is refused before the long wait for scores.
    parts: list[_Part] = []
    for each in [workspace, *(Workspace(other, workspace.trust_code) for other in options.join)]:
        fusion = usable_fusion(each, None if parts else options.fusion)
        splits = chosen_splits(each, options.splits, form, notes, fusion)
        samples = joined_samples(splits)
        if options.like and options.higher:
            zipped = out.suffix.lower() == ".zip"
            form, listing = format_like(
                Path(options.like), options.higher, samples, options.columns, zipped, each.splits.dataset().class_of_one
            )
            _require_replaceable(workspace, out, form)
        parts.append(part := _Part(each, fusion, splits, settled_rows(samples, form, list_file, listing)))
        notes += _written_twice(part, list_file)
    workspace.outputs.note_inputs([list_file])

    rows = [row for part in parts for row in _rows(part, form, options)]
    notes += [note for part in parts for note in _notes(part, form, options)] + ([form.note] if form.note else [])
    for note in (notes := list(dict.fromkeys(notes))):
        log.warning(note)
    fusion, names = parts[0].fusion, [split.name for split in parts[0].splits]
    if is_first_process():
        with workspace.outputs.writing(out) as draft:
            write_checked(draft, rows, form)
        again = to_make_again(
            replace(options, fusion=fusion.pinned_name, splits=options.splits if options.join else names)
        )
        workspace.submissions.add(
            Submitted(
                file=out.absolute(),
                written=datetime.now().astimezone(),
                rows=len(rows),
                options=again,
                fusion=fusion,
                scores=score_versions(Roster(workspace).named(fusion.members), parts[0].single_splits),
            )
        )
    described = f"like {options.like}" if options.like else str(options.format)
    return Submission(out, len(rows), described, fusion.name, names, form.higher, notes, options.values)


def load_format(name_or_file: str | Path) -> Format:
    return Format.checked(load_recipe("submissions", name_or_file), f"Format {name_or_file}")


def checked_format(workspace: Workspace, out: Path, options: SubmitOptions) -> Format:
    """The format asked for, once it is sure that `out` can be such a file. A sample's own is known only later."""
    check_options(options)
    form, suffix = load_format(options.format), out.suffix.lower()
    if suffix in NEVER_WRITTEN:
        raise PadError(f"A submission is text, and no {out.suffix} file. Give {option('out')} another ending.")
    if suffix == ".zip" and not (form.zip_entry or options.like):
        raise PadError(
            f"Format {options.format} is no .zip file. Give {option('out')} another ending, or set {option('format')}."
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
    kind = int if values == "decision" else float
    columns = columns | {"score": pd.Series(_directed(p_attack, form.higher), dtype=kind)}
    if COMPLEMENT in form.columns:
        columns[COMPLEMENT] = pd.Series(_directed(p_attack, OTHER_CLASS[form.higher]), dtype=kind).map(repr)
    return list(map(list, zip(*(columns[name].tolist() for name in form.columns), strict=True)))


def _written_twice(part: _Part, list_file: object) -> list[str]:
    """Where val and test have the same ids, a list of both must not get test's scores twice."""
    if "id" not in part.rows.columns or not (is_repeat := pd.Index(part.rows.order).duplicated()).any():
        return []
    repeated = part.rows.columns["id"][is_repeat]
    splits = part.workspace.splits
    for other in splits.dataset().in_use.values():
        is_the_organisers = other.role != TRAIN and other.origin != "made"
        if (
            is_the_organisers
            and other not in part.single_splits
            and (places(repeated, splits.rows(other)["id"].drop_duplicates()) >= 0).any()
        ):
            names = ",".join([other.name, *(each.name for each in part.splits)])
            raise PadError(
                f"{list_file} repeats ids that {other.name} has too: {first_few(repeated)}. Name the splits in its "
                f"order, as in {option('split', names)}."
            )
    return [f"{list_file} repeats {len(repeated):,} ids, which get the same score again: {first_few(repeated)}."]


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


def _directed(p_attack: Floats, higher: str) -> Floats:
    if not np.isfinite(p_attack).all():
        raise PadError("The fusion gave scores that are not finite. Run fuse again.")
    return p_attack if higher == "attack" else complement(p_attack)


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
