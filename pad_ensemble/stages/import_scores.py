"""`import-scores`: taking in scores from other people. Neither images nor torch are needed."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Codes
from pad_ensemble.core.errors import DamagedFile, PadError, first_few, unknown
from pad_ensemble.core.files import file_name
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.roles import FITTING_ROLES, HELD_OUT, TRAIN, VAL, source_and_role
from pad_ensemble.core.settings import Options
from pad_ensemble.core.wording import option, switch
from pad_ensemble.data.bookkeeping import repeats_the_labels
from pad_ensemble.data.fingerprinting import sorted_by_id
from pad_ensemble.data.headers import Renames
from pad_ensemble.data.ids import places_of_all
from pad_ensemble.data.labels import LiveLabel
from pad_ensemble.data.manifest import attack_flags, column, has
from pad_ensemble.data.score_columns import ScoreColumn, attack_high, bookkeeping_columns, named_columns
from pad_ensemble.data.score_tables import FACTS, ScoreReader, ScoreTable, is_array
from pad_ensemble.data.words import full_split_name
from pad_ensemble.fusion import Scale, check_direction
from pad_ensemble.members.importing import (
    Change,
    Higher,
    dropped_scores,
    imported_member,
    require_unchanged,
    save_change,
    with_direction,
)
from pad_ensemble.members.roster import Roster
from pad_ensemble.metrics.roc import auc, chance_auc_error
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Dataset
from pad_ensemble.workspace.selections import Selection

type Scores = str | Path | pd.DataFrame | pd.Series


@dataclass(frozen=True)
class ImportOptions(Options):
    # What a high score in the files means.
    higher: Higher
    # By default the member's stored scale, and "probability" for a new one.
    scale: Scale | None = None
    # The members to take. By default, all.
    members: Sequence[str] = ()
    # Names to keep them under, in order.
    names: Sequence[str] = ()
    # A manifest or list with the labels, where the scores come without.
    labels: str | Path | None = None
    live_label: LiveLabel | None = None
    # Replace a member that has other scores or a trained one, and correct the split's labels and subjects.
    force: bool = False
    # For a column of ours, the name that it has in the files, as in {"id": "uuid", "label": "target"}.
    columns: Mapping[str, str] = field(default_factory=dict)
    # The list whose order the rows of a .npy file follow. By default, that of `labels`.
    ids: str | Path | None = None


@dataclass(frozen=True)
class ImportedScores:
    split: str
    samples: int
    # For each member: "added", "replaced" or "unchanged".
    members: dict[str, str]
    notes: list[str]


def import_scores(
    workspace: Workspace, files: Scores | Sequence[str | Path], split: str, options: ImportOptions
) -> ImportedScores:
    """Add members' scores on one split, which is created if it is new. All is checked before anything is written."""
    asked, split = split, full_split_name(split)
    dataset, roster = workspace.splits.dataset(), Roster(workspace)
    for kind, name in zip(("source", "split"), source_and_role(split), strict=True):
        file_name(kind, name)
    if options.higher not in ("attack", "live"):
        raise unknown("direction", options.higher, ["attack", "live"])
    files = files.to_frame() if isinstance(files, pd.Series) else files
    sources = [files] if isinstance(files, str | Path | pd.DataFrame) else files
    ids_file, renames = options.ids or options.labels, Renames(options.columns, ["id", "score", *FACTS])
    reader = ScoreReader(options.live_label, renames, options.members, Path(ids_file) if ids_file else None)
    tables = [reader.scores(each if isinstance(each, pd.DataFrame) else Path(each)) for each in sources]
    labels = {Path(options.labels): reader.labels(Path(options.labels), split)} if options.labels else {}
    renames.require_all_met()
    columns, notes = _member_columns(tables, source_and_role(split)[1], options, roster.all())

    target = _target(workspace, asked, len(tables[0].samples))
    split = target.name if target else VAL if split == HELD_OUT else split
    known = target.samples if target else tables[0].samples[["id"]].reset_index(drop=True)
    origin = f"the {split} split" if target else tables[0].file
    rows = {table.file: _same_samples(known["id"], origin, table) for table in tables}
    # Only a single split that is known by scores alone takes its labels and subjects from them.
    is_fixed = bool(target and (target.has_images or len(target.splits) > 1))
    told = _facts(known["id"], tables, rows, labels)
    samples = _with_facts(known, told, split, options.force and not is_fixed, is_fixed)
    _require_no_labels_as_scores(tables, rows, samples, options.members)
    if is_fixed:
        if ignored := [f"{name}s" for name in FACTS if not column(samples, name).equals(column(known, name))]:
            notes.append(f"Not taken, since those of {split} come from prepare: {', '.join(ignored)}.")
        samples = known

    own_ids = (
        {each.name: workspace.splits.joined(each.name, [each]).samples["id"] for each in target.splits}
        if target
        else {split: known["id"]}
    )
    changes = _changes(workspace, columns, rows, own_ids, split == HELD_OUT, options)
    if any(source_and_role(name)[1] == VAL for name in own_ids):
        _check_directions(changes, samples, tables)
        _require_order_to_fit(changes, columns, samples)
    if not options.force and (taken := [change.new.name for change in changes if change.replaces]):
        raise PadError(
            f"{first_few(taken)} would be replaced: the name is that of a trained member, or of one with other {split} "
            f"scores or another scale. Add {switch('force')}, or choose another name with {option('as')}."
        )

    if not (target and samples.equals(known)):
        _save_split(workspace, dataset, next(iter(own_ids)), samples, any(table.from_bob for table in tables))
    workspace.outputs.note_inputs([*(table.file for table in tables), options.labels, options.ids])
    outcomes = {change.new.name: save_change(workspace, change) for change in changes}
    return ImportedScores(split, len(samples), outcomes, notes + dropped_scores(changes))


def _target(workspace: Workspace, name: str, count: int) -> Selection | None:
    """The rows that the scores are of. None where the import makes the split: a new one, or one that is of no use."""
    splits, dataset = workspace.splits, workspace.splits.dataset()
    wanted = full_split_name(name)
    if wanted == HELD_OUT and HELD_OUT not in dataset.splits:
        # Scores of more than val can only be out of fold.
        vals = dataset.playing([VAL])
        if count > sum(split.samples for split in vals) and dataset.playing([TRAIN]):
            return splits.joined(HELD_OUT, dataset.playing(FITTING_ROLES))
        name = wanted = VAL
    found = [] if "/" in name else dataset.playing([wanted])
    if len(found) > 1 and count == found[0].samples:
        found = found[:1]  # A teammate need not have the sources that were added here.
    if len(found) > 1:
        return splits.select(wanted)
    if not (split := next(iter(found), dataset.splits.get(wanted))):
        return None
    if split.modalities:
        return splits.joined(split.name, [splits[split.name]])
    with suppress(DamagedFile):
        splits.rows(split)
        return None if split.left_over else splits.joined(split.name, [split])
    return None


def _changes(
    workspace: Workspace,
    columns: Mapping[str, ScoreColumn],
    rows: Mapping[Path, Codes],
    own_ids: Mapping[str, pd.Series],
    out_of_fold: bool,
    options: ImportOptions,
) -> list[Change]:
    """`own_ids` are those of each split that the scores cover, in their order."""
    orders = {split: sorted_by_id(ids.tolist()) for split, ids in own_ids.items()}
    ends = np.cumsum([len(ids) for ids in own_ids.values()])[:-1]
    held_out_train = [split for split in own_ids if out_of_fold and source_and_role(split)[1] == TRAIN]
    changes = []
    for name, source in columns.items():
        old = Roster(workspace).find(name)
        scale = options.scale or (old.scale if old else "probability")
        scores = dict(
            zip(
                own_ids,
                np.split(attack_high(source, scale, options.higher)[rows[source.table.file]], ends),
                strict=True,
            )
        )
        digests = {split: fingerprint(ids, scores[split][by_id].tobytes()) for split, (by_id, ids) in orders.items()}
        new, replaces = imported_member(name, old, scale, digests, held_out_train)
        new = with_direction(new, old, source, own_ids, options.higher)
        changes.append(Change(old, new, scores, replaces or name in workspace.member_folders.unfinished()))
    return changes


def _member_columns(
    tables: Sequence[ScoreTable], split: str, options: ImportOptions, at_hand: Collection[str]
) -> tuple[dict[str, ScoreColumn], list[str]]:
    """By the members' names, with a note on the columns of each file that are left out."""
    if not tables:
        raise PadError("Name at least one file of scores.")
    columns, notes = [], []
    for table in tables:
        others = bookkeeping_columns(table, {*options.members, *at_hand})
        if len(others) == table.members.shape[1]:
            raise PadError(
                f"{table.file} has no column of scores, only what looks like bookkeeping: {first_few(others)}. If one "
                f"of these does hold scores, name it with {option('members')}."
            )
        columns += [ScoreColumn(table, name) for name in table.members if name not in others]
        if table.unused:
            notes.append(f"{table.file}: not used, being text: {first_few(table.unused)}.")
        if others and not options.members:
            notes.append(
                f"{table.file}: not used, being bookkeeping: {first_few(others)}. {option('members')} takes any column."
            )
    return named_columns(columns, split, options.members, options.names, at_hand), notes


def _same_samples(ids: pd.Series, origin: object, table: ScoreTable) -> Codes:
    """The table's row for each id, once it is sure that it has no others."""
    rows = places_of_all(ids, table.samples["id"], origin, table.file)
    if len(table.samples) > len(ids):
        extra = table.samples["id"].drop(table.samples.index[rows])
        raise PadError(
            f"{table.file} has {len(extra):,} ids that {origin} has not: {first_few(extra)}. Remove their rows, or "
            f"check {option('split')}."
        )
    return rows


def _facts(
    ids: pd.Series, tables: Sequence[ScoreTable], rows: dict[Path, Codes], labels: Mapping[Path, pd.DataFrame]
) -> dict[Path, pd.DataFrame]:
    """What each file says of the samples, in their order."""
    told = {table.file: table.samples.iloc[rows[table.file]] for table in tables}
    told |= {file: each.iloc[places_of_all(ids, each["id"], "the scores", file)] for file, each in labels.items()}
    return {file: facts.set_axis(ids.index) for file, facts in told.items()}


def _with_facts(
    known: pd.DataFrame, told: dict[Path, pd.DataFrame], split: str, correct: bool, has_images: bool
) -> pd.DataFrame:
    """The samples, with what the files add to them. With `correct`, a later file overrules what was known."""
    samples = known.copy()
    for file, facts in told.items():
        for name in (name for name in FACTS if name in facts):
            ours, theirs = column(samples, name), facts[name]
            clashing = samples["id"][(ours != theirs) & (ours != "") & (theirs != "")]
            # A teammate may well call subjects otherwise, and where there are images only labels are compared.
            if len(clashing) and not correct and (name == "label" or not has_images):
                check = f"Check {option('live-label')}" if name == "label" else "Fix the file"
                fix = "correct them in what was prepared" if has_images else f"overrule them with {switch('force')}"
                raise PadError(
                    f"{file} contradicts {len(clashing):,} {name}s that {split} already has: {first_few(clashing)}. "
                    f"{check}, or {fix}."
                )
            samples[name] = theirs.where(theirs != "", ours)
    return samples


def _require_no_labels_as_scores(
    tables: Sequence[ScoreTable], rows: dict[Path, Codes], samples: pd.DataFrame, chosen: Sequence[str]
) -> None:
    is_labelled, is_attack = (column(samples, "label") != "").to_numpy(), attack_flags(samples)
    for table in tables:
        is_alone = table.members.shape[1] == 1
        for name in (name for name in table.members if name in chosen or not chosen or is_alone):
            if repeats_the_labels(table.values(name)[rows[table.file]][is_labelled], is_attack[is_labelled]):
                raise PadError(
                    f"{table.file}: column {name} equals the labels, so it is the truth and not a model's scores. "
                    f"Remove it, or name the columns of scores with {option('members')}."
                )


def _check_directions(changes: Sequence[Change], samples: pd.DataFrame, tables: Sequence[ScoreTable]) -> None:
    if not has(samples, "label") or (samples["label"] == "").any():
        unlabelled = samples["id"][column(samples, "label") == ""]
        fix = tables[0].how_to_label or f"Add a column 'label', or give {option('labels', 'FILE')}."
        raise PadError(
            f"Fusions are fitted on val, and {len(unlabelled):,} of its samples have no label: "
            f"{first_few(unlabelled)}. {fix}"
        )
    is_attack = attack_flags(samples)
    for change in changes:
        check_direction(change.new.name, np.concatenate(list(change.scores.values())), is_attack, change.new.scale)


def _require_order_to_fit(changes: Sequence[Change], columns: Mapping[str, ScoreColumn], samples: pd.DataFrame) -> None:
    """An array that follows another order than its list would pass for a member that has learnt nothing."""
    is_attack = attack_flags(samples)
    for change in (each for each in changes if is_array(columns[each.new.name].table.file)):
        if (area := auc(np.concatenate(list(change.scores.values())), is_attack)) < 0.5 + 2 * chance_auc_error(
            is_attack
        ):
            raise PadError(
                f"{columns[change.new.name].table.file} is no better than chance (AUC {area:.3f}), so its rows may "
                f"follow another order. Give the list that it was made from with {option('ids', 'FILE')}."
            )


def _save_split(workspace: Workspace, before: Dataset, name: str, samples: pd.DataFrame, from_bob: bool) -> None:
    workspace.create()
    with workspace.splits.editing():
        require_unchanged(workspace.splits.dataset(), before, "The data set")
        split = workspace.splits.write(name, workspace.splits.new_folder(), samples, {})
        metric = before.metric.model_copy(update={"worst_type": before.metric.worst_type or from_bob})
        dataset = before.model_copy(update={"splits": before.splits | {name: split}, "metric": metric})
        workspace.splits.save(dataset)
