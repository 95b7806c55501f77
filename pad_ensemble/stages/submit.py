"""The last stage: a fusion's scores, in the file that a leaderboard takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Codes, Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.progress import log
from pad_ensemble.core.torchrun import is_first_process
from pad_ensemble.data.direction import complement
from pad_ensemble.data.ids import places_of_all
from pad_ensemble.data.manifest import column
from pad_ensemble.data.tables import require_unique
from pad_ensemble.data.words import PUBLIC_VAL, split_name
from pad_ensemble.metrics import Metric, pool_by_video
from pad_ensemble.recipes.extending import load_recipe
from pad_ensemble.stages.fuse import fused_scores
from pad_ensemble.stages.splits import chosen_test_split
from pad_ensemble.stages.unreadable import with_stand_in
from pad_ensemble.submissions import Format, Row, cells, is_submission, read_listing, write_checked
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import FusionRecord, Split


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


class SettledRows(NamedTuple):
    """All of a submission but its scores. An entry is a sample, or a video where the format has a row for each."""

    sample_ids: pd.Series
    entry_of_sample: Codes
    # The entries to write, and their cells.
    order: Codes
    columns: dict[str, pd.Series]


def submit(workspace: Workspace, out: str | Path, options: SubmitOptions | None = None) -> Submission:
    """Score what is missing, and write one finite score per listed sample. On an error `out` stays as it was."""
    options, out = options or SubmitOptions(), Path(out)
    checked_format(workspace, out, options)
    return submit_fusion(workspace, workspace.fusion(options.fusion), out, options)


def submit_fusion(workspace: Workspace, fusion: FusionRecord, out: Path, options: SubmitOptions) -> Submission:
    """`out` has passed `checked_format`."""
    form = load_format(options.format)
    splits = _chosen_splits(workspace, options.splits)
    workspace.outputs.note_inputs([options.list_file])
    # The rows are settled first, so that a wrong list is refused before the long wait for scores.
    ids, entry_of_sample, order, columns = settled_rows(workspace, splits, form, options.list_file)

    fused = np.concatenate([fused_scores(workspace, fusion, split, options.device) for split in splits])
    needed = np.isin(entry_of_sample, order)
    fused[needed] = with_stand_in(fused[needed], ids[needed], options.unreadable_score)
    columns["score"] = pd.Series(_directed(pool_by_video(fused, entry_of_sample)[order], form))

    if is_first_process():
        rows: list[Row] = [list(row) for row in zip(*(columns[name].tolist() for name in form.columns), strict=True)]
        with workspace.outputs.writing(out) as draft:
            write_checked(draft, rows, form)
    names = [split.name for split in splits]
    notes = [note for note in (_other_metric(fusion, form), form.note) if note]
    if left_out := entry_of_sample.max() + 1 - len(order):
        notes.append(f"{left_out:,} {form.per}s are not in {options.list_file}, and so are left out.")
    if "val" in names and PUBLIC_VAL in workspace.splits.dataset().splits:
        notes.append(f"This val was made from train. For the organisers' own, use --split {PUBLIC_VAL} in its place.")
    for note in notes:
        log.warning(note)
    return Submission(out, len(order), str(options.format), fusion.name, names, form.higher, notes)


def settled_rows(
    workspace: Workspace, splits: Sequence[Split], form: Format, list_file: str | Path | None = None
) -> SettledRows:
    samples = pd.concat([workspace.splits.samples(split).assign(split=split.name) for split in splits])
    samples = samples.fillna("").reset_index(drop=True)
    entries, entry_of_sample = _entries(samples, form)
    order, echoed = _listed(entries, form, list_file)
    listed = entries.iloc[order]
    columns = {name: echoed[name] if name in echoed else cells(name, listed) for name in set(form.columns) - {"score"}}
    return SettledRows(samples["id"], entry_of_sample, order, columns)


def load_format(name_or_file: str | Path) -> Format:
    return Format.checked(load_recipe("submissions", name_or_file), f"Format {name_or_file}")


def checked_format(workspace: Workspace, out: Path, options: SubmitOptions) -> Format:
    """The format asked for, once it is sure that `out` can be such a file."""
    form = load_format(options.format)
    if out.suffix.lower() == ".gz" or (out.suffix.lower() == ".zip" and not form.zip_entry):
        raise PadError(f"Format {options.format} is no {out.suffix} file. Give --out another ending, or set --format.")
    if options.list_file and out.exists() and Path(options.list_file).exists() and out.samefile(options.list_file):
        raise PadError(f"{out} is the organisers' list, which would be lost. Give --out another name.")
    workspace.outputs.require_replaceable(out, "submission of this format", lambda file: is_submission(file, form))
    return form


def _chosen_splits(workspace: Workspace, names: Sequence[str]) -> list[Split]:
    splits = [workspace.splits[name] for name in dict.fromkeys(map(split_name, names))]
    for split in splits:
        if split.skipped:
            raise PadError(
                f"{split.skipped:,} unreadable images were left out of {split.name}, so its rows would be incomplete. "
                "Fix them, or add its list as a test split (prepare LIST --split NAME) and use --unreadable-score."
            )
    return splits or [chosen_test_split(workspace, None)]


def _entries(samples: pd.DataFrame, form: Format) -> tuple[pd.DataFrame, Codes]:
    """One entry for each row that the file can have, and the entry that each sample counts towards."""
    if form.per == "sample":
        return samples, np.arange(len(samples))
    if len(stray := samples["id"][column(samples, "video") == ""]):
        raise PadError(f"This format has a row per video, and {first_few(stray)} have none. Add a column 'video'.")
    first_frames = samples.drop_duplicates(["split", "video"])
    codes = samples.groupby(["split", "video"], sort=False).ngroup().to_numpy()
    return first_frames.assign(id=first_frames["video"]), codes


def _listed(entries: pd.DataFrame, form: Format, list_file: str | Path | None) -> tuple[Codes, pd.DataFrame]:
    """The entries to write, in order, and the columns that the list supplies for them."""
    if list_file is None:
        if not form.ids_may_repeat and len(repeated := entries["id"][entries["id"].duplicated()]):
            raise PadError(
                f"{len(repeated):,} ids occur in more than one of {first_few(entries['split'].unique())}: "
                f"{first_few(repeated)}. Submit one split a file, or set ids_may_repeat in a format of your own."
            )
        return np.arange(len(entries)), pd.DataFrame()
    origin = f"--split {','.join(entries['split'].unique())}"
    require_unique(entries["id"], origin)
    listing = read_listing(Path(list_file), form, entries["id"])
    order = places_of_all(listing["id"], entries["id"], list_file, origin)
    require_unique(entries["id"].iloc[order], list_file)
    return order, listing


def _directed(p_attack: Floats, form: Format) -> Floats:
    if not np.isfinite(p_attack).all():
        raise PadError("The fusion gave scores that are not finite. Run fuse again.")
    return p_attack if form.higher == "attack" else complement(p_attack)


def _other_metric(fusion: FusionRecord, form: Format) -> str | None:
    def words(metric: Metric) -> str:
        return f"{metric} with {metric.positive} positive" if metric.name == "tpr" else str(metric)

    wanted = form.ranked_by()
    if wanted is None or words(wanted) == words(fusion.metric):
        return None
    return (
        f"Fusion {fusion.name} was fitted for {words(fusion.metric)}, but this format is judged by {words(wanted)}. "
        f"To fit for that: fuse --metric {form.metric} --positive {form.positive}"
    )
