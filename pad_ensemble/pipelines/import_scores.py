"""Taking in scores from other people. Neither images nor torch are needed."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from pad_ensemble.datasets.direction import complement
from pad_ensemble.datasets.ids import places_of_all
from pad_ensemble.datasets.manifest import attack_flags, column, has
from pad_ensemble.datasets.score_tables import (
    FACTS,
    PLAIN_NAMES,
    ScoreTable,
    name_after,
    read_labels,
    read_scores,
)
from pad_ensemble.datasets.tables import column_key
from pad_ensemble.datasets.words import split_name
from pad_ensemble.errors import PadError, first_few, unknown
from pad_ensemble.fingerprints import fingerprint
from pad_ensemble.fusion import Scale, check_direction
from pad_ensemble.metrics import Codes, Floats
from pad_ensemble.pipelines.splits import sorted_by_id, write_split
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.files import file_name
from pad_ensemble.workspace.records import Dataset, MemberRecord


@dataclass(frozen=True)
class ImportOptions:
    # What a high score in the files means.
    higher: Literal["attack", "live"]
    # By default the member's stored scale, and "probability" for a new one.
    scale: Scale | None = None
    # The members to take. By default, all.
    members: Sequence[str] = ()
    # Names to keep them under, in order.
    names: Sequence[str] = ()
    # A manifest or list with the labels, where the scores come without.
    labels: str | Path | None = None
    live_label: int | None = None
    # Replace a member that has other scores, or a trained one.
    force: bool = False


@dataclass(frozen=True)
class Imported:
    split: str
    samples: int
    # For each member: "added", "replaced" or "unchanged".
    members: dict[str, str]
    notes: list[str]


@dataclass(frozen=True)
class Source:
    """Where a member's scores stand."""

    table: ScoreTable
    column: str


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
    sources, before = _sources(tables, split, options, workspace.members.all()), dataset.splits.get(split)

    known = workspace.splits.samples(before) if before else tables[0].samples[["id"]].reset_index(drop=True)
    origin = f"the {split} split" if before else tables[0].file
    rows = {table.file: _same_samples(known["id"], origin, table) for table in tables}
    samples = _with_facts(known, tables, rows, split, options)
    notes = [f"{each.file}: not used, being text: {first_few(each.unused)}." for each in tables if each.unused]
    if before and before.planes:
        if not column(samples, "label").equals(column(known, "label")):
            notes.append(f"The labels were not taken, since those of {split} come from prepare.")
        samples = known

    ids = samples["id"].tolist()
    by_id, ids_digest = sorted_by_id(ids)
    changes = []
    for name, source in sources.items():
        old = workspace.members.find(name)
        scale = options.scale or (old.scale if old else "probability")
        scores = _attack_high(source, scale, options.higher)[rows[source.table.file]]
        record, replaces = _record(name, old, scale, split, fingerprint(ids_digest, scores[by_id].tobytes()))
        changes.append(Change(old, record, scores, replaces or name in workspace.members.unfinished()))
    if split == "val":
        _check_directions(changes, samples)
    if not options.force and (taken := [change.new.name for change in changes if change.replaces]):
        raise PadError(
            f"{first_few(taken)} would be replaced: the name is that of a trained member, or of one with other {split} "
            "scores or another scale. Add --force, or choose another name with --as."
        )

    if before is None or not samples.equals(known):
        dataset = _save_split(workspace, dataset, split, samples)
    outcomes = {change.new.name: _save_member(workspace, dataset, split, ids, change) for change in changes}
    return Imported(split, len(ids), outcomes, notes + _dropped(changes))


def _sources(
    tables: Sequence[ScoreTable], split: str, options: ImportOptions, at_hand: Collection[str]
) -> dict[str, Source]:
    """A member goes by the name of its column, or of its file where that of the only column does not tell it apart."""
    sources = [Source(table, name) for table in tables for name in table.members]
    if not sources:
        raise PadError("Name at least one file of scores.")
    uses = Counter(source.column for source in sources)
    names = [
        name_after(source.table.file, split)
        if source.table.members.shape[1] == 1 and (column_key(source.column) in PLAIN_NAMES or uses[source.column] > 1)
        else source.column
        for source in sources
    ]
    if options.members:
        if strange := [name for name in options.members if name not in names]:
            raise unknown("member", strange[0], names)
        sources, names = [sources[names.index(name)] for name in options.members], list(options.members)
    if options.names and len(options.names) != len(names):
        raise PadError(f"--as needs {len(names)} names, with commas between: one for each of {first_few(names)}.")
    spellings = {name.casefold(): name for name in at_hand}
    names = [name if name in at_hand else spellings.get(name.casefold(), name) for name in options.names or names]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise PadError(f"More than one member would be named {first_few(repeated)}. Name each with --as A,B.")
    return dict(zip(names, sources, strict=True))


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


def _with_facts(
    known: pd.DataFrame, tables: Sequence[ScoreTable], rows: dict[Path, Codes], split: str, options: ImportOptions
) -> pd.DataFrame:
    """The samples, with what the files add to them. Labels must agree; of other facts, the first stands."""
    told = {table.file: table.samples.iloc[rows[table.file]] for table in tables}
    if options.labels:
        file = Path(options.labels)
        labels = read_labels(file, split, options.live_label)
        told[file] = labels.iloc[places_of_all(known["id"], labels["id"], "the scores", file)]
    samples = known.copy()
    for file, facts in told.items():
        for name in (name for name in FACTS if name in facts):
            ours, theirs = column(samples, name), facts[name].set_axis(samples.index)
            if name == "label" and len(clashing := samples["id"][(ours != theirs) & (ours != "") & (theirs != "")]):
                raise PadError(
                    f"{file} contradicts {len(clashing):,} labels that {split} already has: {first_few(clashing)}. "
                    "Check --live-label, or mend the labels."
                )
            samples[name] = ours.where(ours != "", theirs)
    return samples


def _attack_high(source: Source, scale: Scale, higher: str) -> Floats:
    table, name = source.table, source.column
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
        check_direction(change.new.name, change.scores, is_attack)


def _save_split(workspace: Workspace, before: Dataset, name: str, samples: pd.DataFrame) -> Dataset:
    workspace.create()
    with workspace.splits.editing():
        _require_same(workspace.splits.dataset(), before, "The data set")
        split = write_split(workspace, name, workspace.splits.new_folder(), samples)
        dataset = before.model_copy(update={"splits": before.splits | {name: split}})
        workspace.splits.save(dataset)
    return dataset


def _save_member(workspace: Workspace, dataset: Dataset, split: str, ids: list[str], change: Change) -> str:
    members, record = workspace.members, change.new
    if record == change.old and members.has_scores(record, dataset.splits[split]):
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
