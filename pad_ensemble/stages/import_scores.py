"""Taking in scores from other people. Neither images nor torch are needed."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from pad_ensemble.core.arrays import Codes, Floats
from pad_ensemble.core.errors import DamagedFile, PadError, first_few, unknown
from pad_ensemble.core.files import file_name
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.data.bookkeeping import repeats_the_labels
from pad_ensemble.data.direction import complement
from pad_ensemble.data.fingerprinting import sorted_by_id
from pad_ensemble.data.ids import places_of_all
from pad_ensemble.data.manifest import attack_flags, column, has
from pad_ensemble.data.score_columns import ScoreColumn, bookkeeping_columns, named_columns
from pad_ensemble.data.score_tables import (
    FACTS,
    PLAIN_NAMES,
    ScoreTable,
    read_labels,
    read_scores,
)
from pad_ensemble.data.tables import column_key
from pad_ensemble.data.words import split_name
from pad_ensemble.fusion import Scale, check_direction
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Dataset, MemberRecord, Split

Higher = Literal["attack", "live"]


@dataclass(frozen=True)
class ImportOptions:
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
    live_label: int | None = None
    # Replace a member that has other scores or a trained one, and correct the split's labels and subjects.
    force: bool = False


@dataclass(frozen=True)
class Imported:
    split: str
    samples: int
    # For each member: "added", "replaced" or "unchanged".
    members: dict[str, str]
    notes: list[str]


@dataclass(frozen=True)
class Change:
    """What an import does to one member. The scores are attack-high and in the split's order."""

    old: MemberRecord | None
    new: MemberRecord
    scores: Floats
    replaces: bool


def import_scores(
    workspace: Workspace, files: str | Path | Sequence[str | Path], split: str, options: ImportOptions
) -> Imported:
    """Add members' scores on one split, which is created if it is new. All is checked before anything is written."""
    split, dataset = split_name(split), workspace.splits.dataset()
    file_name("split", split)
    if options.higher not in ("attack", "live"):
        raise unknown("direction", options.higher, ["attack", "live"])
    paths = [files] if isinstance(files, str | Path) else files
    tables = [read_scores(Path(path), options.live_label) for path in paths]
    columns, notes = _member_columns(tables, split, options, workspace.members.all())

    before = dataset.splits.get(split)
    known = _known_samples(workspace, before)
    is_new = known is None
    known = tables[0].samples[["id"]].reset_index(drop=True) if known is None else known
    rows = {
        table.file: _same_samples(known["id"], tables[0].file if is_new else f"the {split} split", table)
        for table in tables
    }
    has_images = bool(before and before.modalities)
    samples = _with_facts(
        known, _facts(known["id"], tables, rows, split, options), split, options.force and not has_images, has_images
    )
    _require_no_labels_as_scores(tables, rows, samples, options.members)
    if has_images:
        if ignored := [name for name in FACTS if not column(samples, name).equals(column(known, name))]:
            notes.append(
                f"Not taken, since those of {split} come from prepare: {', '.join(f'{name}s' for name in ignored)}."
            )
        samples = known

    ids = samples["id"].tolist()
    by_id, ids_digest = sorted_by_id(ids)
    changes = []
    for name, source in columns.items():
        old = workspace.members.find(name)
        scale = options.scale or (old.scale if old else "probability")
        scores = _attack_high(source, scale, options.higher)[rows[source.table.file]]
        record, replaces = _record(name, old, scale, split, fingerprint(ids_digest, scores[by_id].tobytes()))
        record = _with_direction(record, old, source, split, options.higher)
        changes.append(Change(old, record, scores, replaces or name in workspace.members.unfinished()))
    if split == "val":
        _check_directions(changes, samples)
    if not options.force and (taken := [change.new.name for change in changes if change.replaces]):
        raise PadError(
            f"{first_few(taken)} would be replaced: the name is that of a trained member, or of one with other {split} "
            "scores or another scale. Add --force, or choose another name with --as."
        )

    if is_new or not samples.equals(known):
        dataset = _save_split(workspace, dataset, split, samples, any(table.from_bob for table in tables))
    workspace.outputs.note_inputs([*paths, options.labels])
    outcomes = {change.new.name: _save_member(workspace, dataset, split, ids, change) for change in changes}
    return Imported(split, len(ids), outcomes, notes + _dropped(changes))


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
                "of these does hold scores, name it with --members."
            )
        columns += [ScoreColumn(table, name) for name in table.members if name not in others]
        if table.unused:
            notes.append(f"{table.file}: not used, being text: {first_few(table.unused)}.")
        if others and not options.members:
            notes.append(f"{table.file}: not used, being bookkeeping: {first_few(others)}. --members takes any column.")
    return named_columns(columns, split, options.members, options.names, at_hand), notes


def _known_samples(workspace: Workspace, split: Split | None) -> pd.DataFrame | None:
    """None where the import makes the split: it is new, or it has no images and is left over or damaged."""
    if split and split.modalities:
        return workspace.splits.samples(workspace.splits[split.name])
    with suppress(DamagedFile):
        return workspace.splits.samples(split) if split and not split.left_over else None
    return None


def _same_samples(ids: pd.Series, origin: object, table: ScoreTable) -> Codes:
    """The table's row for each id, once it is sure that it has no others."""
    rows = places_of_all(ids, table.samples["id"], origin, table.file)
    if len(table.samples) > len(ids):
        extra = table.samples["id"].drop(table.samples.index[rows])
        raise PadError(
            f"{table.file} has {len(extra):,} ids that {origin} has not: {first_few(extra)}. Remove their rows, or "
            "check --split."
        )
    return rows


def _facts(
    ids: pd.Series, tables: Sequence[ScoreTable], rows: dict[Path, Codes], split: str, options: ImportOptions
) -> dict[Path, pd.DataFrame]:
    """What each file says of the samples, in their order."""
    told = {table.file: table.samples.iloc[rows[table.file]] for table in tables}
    if options.labels:
        file = Path(options.labels)
        labels = read_labels(file, split, options.live_label)
        told[file] = labels.iloc[places_of_all(ids, labels["id"], "the scores", file)]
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
                fix = "correct them in what was prepared" if has_images else "add --force to take this file's"
                raise PadError(
                    f"{file} contradicts {len(clashing):,} {name}s that {split} already has: {first_few(clashing)}. "
                    f"{'Check --live-label, or' if name == 'label' else 'Fix the file, or'} {fix}."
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
                    "Remove it, or name the columns of scores with --members."
                )


def _with_direction(
    new: MemberRecord, old: MemberRecord | None, source: ScoreColumn, split: str, higher: Higher
) -> MemberRecord:
    """One model's files all point one way. Without labels, nothing else would show that a split is upside down."""
    keeps_other_splits = bool(new.imported.keys() - {split})
    if old is None or not keeps_other_splits or old.higher is None:
        return new.model_copy(update={"higher": higher})
    # The name of the column, or the very scores that are stored, can vouch for another direction.
    vouched = PLAIN_NAMES.get(column_key(source.name)) or old.imported.get(split) == new.imported[split]
    if higher != old.higher and not vouched:
        raise PadError(
            f"The other scores of {new.name} were imported with --higher {old.higher}, and these with --higher "
            f"{higher}. Use the same for both. If {source.table.file} does differ, head its scores p_{higher}."
        )
    return new.model_copy(update={"higher": old.higher})


def _attack_high(source: ScoreColumn, scale: Scale, higher: str) -> Floats:
    table, name = source.table, source.name
    scores = table.scores(name)
    if (meant := PLAIN_NAMES.get(column_key(name))) and meant != higher:
        raise PadError(f"{table.file} calls its scores {name}, so higher means {meant}. Use --higher {meant}.")
    if scale == "probability" and len(outside := table.samples["id"][(scores < 0) | (scores > 1)]):
        raise PadError(
            f"{table.file}, line {outside.index[0]}: column {name} is outside 0 to 1 for {first_few(outside)}. "
            "Logits and other unbounded scores need --scale raw."
        )
    if higher == "live":
        scores = complement(scores) if scale == "probability" else -scores
    return scores + 0.0  # -0.0 becomes 0.0, so that equal scores have equal digests.


def _record(name: str, old: MemberRecord | None, scale: Scale, split: str, digest: str) -> tuple[MemberRecord, bool]:
    """The member after the import, and whether anything of the old one gives way."""
    imported, replaces = {}, old is not None
    if old and not old.training and old.scale == scale:
        replaces = old.imported.get(split, digest) != digest
        # Other val scores come from another model, and the older scores of other splits are not that model's.
        imported = {} if replaces and split == "val" else old.imported
    imported = imported | {split: digest}
    mark = fingerprint(imported.get("val"), scale)
    return MemberRecord(name=name, fingerprint=mark, scale=scale, imported=imported), replaces


def _check_directions(changes: Sequence[Change], samples: pd.DataFrame) -> None:
    if not has(samples, "label") or (samples["label"] == "").any():
        unlabelled = samples["id"][column(samples, "label") == ""]
        raise PadError(
            f"Fusions are fitted on val, and {len(unlabelled):,} of its samples have no label: "
            f"{first_few(unlabelled)}. Add a column 'label', or give --labels FILE."
        )
    is_attack = attack_flags(samples)
    for change in changes:
        check_direction(change.new.name, change.scores, is_attack, change.new.scale)


def _save_split(workspace: Workspace, before: Dataset, name: str, samples: pd.DataFrame, from_bob: bool) -> Dataset:
    workspace.create()
    with workspace.splits.editing():
        _require_same(workspace.splits.dataset(), before, "The data set")
        split = workspace.splits.write(name, workspace.splits.new_folder(), samples, {})
        metric = before.metric.model_copy(update={"worst_type": before.metric.worst_type or from_bob})
        dataset = before.model_copy(update={"splits": before.splits | {name: split}, "metric": metric})
        workspace.splits.save(dataset)
    return dataset


def _save_member(workspace: Workspace, dataset: Dataset, split: str, ids: list[str], change: Change) -> str:
    members, record = workspace.members, change.new
    if record == change.old:
        with suppress(DamagedFile):
            members.scores(record, dataset.splits[split], ids)
            return "unchanged"
    with members.lock(record.name):
        _require_same(members.find(record.name), change.old, f"Member {record.name}")
        members.save_scores(record, dataset.splits[split], ids, change.scores)
        members.save(record, workspace.splits.dataset())
    return "replaced" if change.replaces else "added"


def _require_same(now: object, when_checked: object, what: str) -> None:
    if now != when_checked:
        raise PadError(f"{what} was changed by another command in the meantime. Run this one again.")


def _dropped(changes: Sequence[Change]) -> list[str]:
    losers: dict[str, list[str]] = {}
    for change in changes:
        for split in sorted(change.old.imported.keys() - change.new.imported.keys()) if change.old else ():
            losers.setdefault(split, []).append(change.new.name)
    return [
        f"The older {split} scores of {first_few(names)} were dropped with what they belong to. Import new ones."
        for split, names in losers.items()
    ]
