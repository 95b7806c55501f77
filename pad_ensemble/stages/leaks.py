"""The leak check, on the splits of a workspace."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from pad_ensemble.core.errors import first_few
from pad_ensemble.core.progress import log
from pad_ensemble.data.leaks import Check, find_leaks, find_shared
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import FITTING_SPLITS, MemberRecord, Split


def check_leaks(workspace: Workspace) -> list[Check]:
    return find_leaks(_with_image_facts(workspace, workspace.splits.dataset().splits), FITTING_SPLITS)


def warn_of_leaks(workspace: Workspace) -> None:
    checks = check_leaks(workspace)
    for check in checks:
        if check.verdict == "leak":
            log.warning(f"Leak check: {check.finding}")
    if unknown := [check.name.lower() for check in checks if check.verdict == "unknown"]:
        log.info(f"The leak check has too little to judge: {', '.join(unknown)}.")


def leaks_into(workspace: Workspace, split: Split, members: Sequence[MemberRecord]) -> list[str]:
    """What flatters these members' figures on a split: the samples that they, or their fusions, have met before."""
    manifests = _with_image_facts(workspace, {*FITTING_SPLITS, split.name})
    pairs = [(name, split.name) for name in FITTING_SPLITS if name in manifests and name != split.name]
    findings = [check.finding for check in find_shared(manifests, pairs) if check.verdict == "leak"]
    if split.modalities:
        return findings + _seen_by_ancestors(workspace, split, members)
    return findings + (_scored_as_in_val(workspace, split, members) if split.name != "val" else [])


def _with_image_facts(workspace: Workspace, names: Collection[str]) -> dict[str, pd.DataFrame]:
    splits = [each for each in workspace.splits.dataset().splits.values() if each.name in names and not each.left_over]
    manifests = {}
    # A finding speaks of the later split of two, which is the one whose figures suffer.
    for split in sorted(splits, key=lambda split: (split.name not in FITTING_SPLITS, split.name)):
        samples = workspace.splits.samples(split)
        if split.modalities:
            store = workspace.splits.store(split)
            sizes = {name: store.field("rgb", name) for name in ("height", "width")}
            samples = samples.assign(**sizes, digest=store.whole_images)[store.holds("rgb")]
        manifests[split.name] = samples
    return manifests


def _seen_by_ancestors(workspace: Workspace, split: Split, members: Sequence[MemberRecord]) -> list[str]:
    started = [member for member in members if member.training and member.training.started_from]
    if not started:
        return []
    digests = workspace.splits.store(split).digests()
    in_train = np.isin(digests, workspace.splits.store(workspace.splits["train"]).digests()).any(axis=1)
    findings = []
    for member in started:
        seen = np.isin(digests, workspace.members.files(member).seen()).any(axis=1) & ~in_train
        if seen.any():
            findings.append(
                f"{member.name} started from weights that trained on {seen.sum():,} of the {split.samples:,} samples "
                f"of {split.name}: {first_few(workspace.splits.samples(split)['id'][seen], 3)}. That flatters its "
                "figures."
            )
    return findings


def _scored_as_in_val(workspace: Workspace, split: Split, members: Sequence[MemberRecord]) -> list[str]:
    """Without images, ids may well repeat in another split. It takes the very same scores too to show a copy."""
    val = workspace.splits["val"]
    ids, val_ids = (workspace.splits.samples(each)["id"] for each in (split, val))
    rows = pd.Index(val_ids).get_indexer(ids)
    same = rows >= 0
    by_chance = same.sum() / 2
    for member in members:
        scores = workspace.members.scores(member, split, ids.tolist())
        same &= scores == workspace.members.scores(member, val, val_ids.tolist())[rows]
        # Scores that are rounded, or all 0 and 1, agree often.
        if same.sum() <= by_chance or len(np.unique(scores[same])) <= 2:
            return []
    return [
        f"{same.sum():,} of the {split.samples:,} samples of {split.name} have the id and the very scores of one in "
        f"val: {first_few(ids[same], 3)}. That can flatter the figures of {split.name}. Check which files were "
        "imported."
    ]
