"""The leak check, on the splits of a workspace and on what its members have seen."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from pad_ensemble.core.errors import first_few
from pad_ensemble.core.progress import log
from pad_ensemble.core.roles import FITTING_ROLES, VAL, source_and_role, split_of
from pad_ensemble.data.leaks import Check, find_leaks, find_shared
from pad_ensemble.data.shortcuts import find_shortcuts
from pad_ensemble.members.held_out import trained_on
from pad_ensemble.members.member import Member
from pad_ensemble.members.roster import Roster
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Dataset, Fusion, Split
from pad_ensemble.workspace.selections import Selection


def check_leaks(workspace: Workspace) -> list[Check]:
    dataset = workspace.splits.dataset()
    fitting = [split.name for split in dataset.playing(FITTING_ROLES)]
    manifests = _with_image_facts(workspace, dataset.splits)
    with_images = {
        name: (rows, workspace.splits.store(dataset.splits[name]))
        for name, rows in manifests.items()
        if "digest" in rows
    }
    return [*find_leaks(manifests, fitting), *find_shortcuts(with_images)]


def warn_of_leaks(workspace: Workspace) -> None:
    checks = check_leaks(workspace)
    for check in checks:
        if check.verdict == "leak":
            log.warning(f"Leak check: {check.finding}")
    if unknown := [check.name.lower() for check in checks if check.verdict == "unknown"]:
        log.info(f"The leak check has too little to judge: {', '.join(unknown)}.")


def leaks_into(
    workspace: Workspace, selection: Selection, members: Sequence[Member], fusions: Sequence[Fusion] = ()
) -> list[str]:
    """What flatters these members' figures on a selection: the samples that they, or their fusions, have met before."""
    pairs = dict.fromkeys(
        pair for split in selection.splits for pair in _met_before(workspace, split, members, fusions)
    )
    manifests = _with_image_facts(workspace, {name for pair in pairs for name in pair})
    findings = [check.finding for check in find_shared(manifests, list(pairs)) if check.verdict == "leak"]
    for split in selection.splits:
        findings += (
            _trained_on(workspace, split, members) if split.modalities else _scored_as_in_val(workspace, split, members)
        )
    return list(dict.fromkeys(findings + [leak for member in members for leak in member.leaks(workspace, selection)]))


def _met_before(
    workspace: Workspace, split: Split, members: Sequence[Member], fusions: Sequence[Fusion]
) -> Iterator[tuple[str, str]]:
    """Pairs of a split that something was learnt from, and `split`."""
    dataset = workspace.splits.dataset()
    # Of imported scores it is not known, so they are taken to come from all that there is.
    everything = [each.name for each in dataset.playing(FITTING_ROLES)]
    learnt_from = [
        name for member in members if not _is_in_folds(member, dataset, split) for name in member.data or everything
    ]
    fitted_on = [name for fusion in fusions if split.name not in fusion.fitted_on for name in fusion.fitted_on]
    for name in dict.fromkeys([*learnt_from, *fitted_on]):
        are_both_val = source_and_role(name)[1] == split.role == VAL
        if name != split.name and not are_both_val:
            yield name, split.name


def _is_in_folds(member: Member, dataset: Dataset, split: Split) -> bool:
    """Folds deal train and val out anew, so what those two share is nothing to them."""
    return split.name in member.data and member.data.keys() <= set(member.held_out(dataset))


def _with_image_facts(workspace: Workspace, names: Collection[str]) -> dict[str, pd.DataFrame]:
    splits = [split for split in workspace.splits.dataset().in_use.values() if split.name in names]
    manifests = {}
    # A finding speaks of the later split of two, which is the one whose figures suffer.
    for split in sorted(splits, key=lambda split: (split.role not in FITTING_ROLES, split.role, split.name)):
        rows = workspace.splits.rows(split)
        if split.modalities:
            store = workspace.splits.store(split)
            sizes = {name: store.field("rgb", name) for name in ("height", "width")}
            rows = rows.assign(**sizes, digest=store.whole_images)[store.holds("rgb")]
        manifests[split.name] = rows
    return manifests


def _trained_on(workspace: Workspace, split: Split, members: Sequence[Member]) -> list[str]:
    ids, by_finding = workspace.splits.rows(split)["id"], defaultdict(list)
    for member in members:
        if (seen := trained_on(workspace, member, split)).any():
            by_finding[
                f"{seen.sum():,} of the {split.rows:,} images of {split.name}: {first_few(ids[seen], 3)}"
            ].append(member.name)
    return [f"The weights of {first_few(names)} have trained on {what}." for what, names in by_finding.items()]


def _scored_as_in_val(workspace: Workspace, split: Split, members: Sequence[Member]) -> list[str]:
    """Without images, ids may well repeat in another split. It takes the very same scores too to show a copy."""
    roster, val = Roster(workspace), workspace.splits.dataset().in_use.get(split_of(split.source, VAL))
    if val is None or split.role == VAL:
        return []
    ids, val_ids = (workspace.splits.rows(each)["id"] for each in (split, val))
    rows = pd.Index(val_ids).get_indexer(ids)
    same = rows >= 0
    by_chance = same.sum() / 2
    for member in members:
        if not roster.has_scores(member, val):
            return []
        scores = roster.scores(member, split)
        same &= scores == roster.scores(member, val)[rows]
        # Scores that are rounded, or all 0 and 1, agree often.
        if same.sum() <= by_chance or len(np.unique(scores[same])) <= 2:
            return []
    return [
        f"{same.sum():,} of the {split.samples:,} samples of {split.name} have the id and the very scores of one in "
        f"val: {first_few(ids[same], 3)}. That can flatter the figures of {split.name}. Check which files were "
        "imported."
    ]
