"""What it means for members and their scores when new splits take the place of old ones."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pad_ensemble.core.arrays import Codes
from pad_ensemble.core.errors import DamagedFile, PadError, first_few, refuse_for
from pad_ensemble.core.progress import log
from pad_ensemble.core.roles import FITTING_ROLES, split_of
from pad_ensemble.core.wording import switch
from pad_ensemble.data.clips import sample_ids
from pad_ensemble.data.fingerprinting import Index, contents_of, in_content_order, sorted_by_id
from pad_ensemble.data.ids import places
from pad_ensemble.members.needs import why_misframed
from pad_ensemble.members.roster import Roster
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Dataset, Split


class Overlap(NamedTuple):
    """The number of images in train and val: before, after, and both."""

    before: int = 0
    after: int = 0
    shared: int = 0

    @property
    def drops_most(self) -> bool:
        return self.shared < self.before / 2

    @property
    def is_other_data(self) -> bool:
        return self.shared < min(self.before, self.after) / 2


def training_overlap(workspace: Workspace, source: str, before: Dataset, after: Dataset) -> Overlap:
    """All zero where there is nothing to compare."""
    train, val = (split_of(source, role) for role in FITTING_ROLES)
    if not (train in before.splits and before.splits[train].modalities):
        return Overlap()
    # A val that stays as it is says nothing of whether train is new.
    names = [train] if before.splits.get(val) == after.splits.get(val) else [train, val]

    def digests(dataset: Dataset) -> Codes:
        splits = [dataset.splits[name] for name in names if name in dataset.splits]
        return np.concatenate([workspace.splits.store(split).digests() for split in splits if split.modalities])

    with suppress(DamagedFile):
        old, new = digests(before), digests(after)
        return Overlap(len(old), len(new), int(np.isin(old, new).any(axis=1).sum()))
    return Overlap()


def mind_the_members(
    workspace: Workspace, before: Dataset, after: Dataset, made: Collection[Split], protect: bool
) -> None:
    members = Roster(workspace).all().values()
    for member in members:
        if not member.is_stale(after) and (facts := member.facts()):
            refuse_for(next(filter(None, (why_misframed(facts, split) for split in made)), None))
    if outdated := [each.name for each in members if each.is_stale(after) and not each.is_stale(before)]:
        problem = f"This changes the train or val split of {first_few(outdated)}"
        if protect:
            raise PadError(
                f"{problem}. Leave out SOURCE to go on with the data as prepared, or retrain with {switch('force')}."
            )
        log.warning(
            f"{problem}, so they are out of date until the change is undone, or they are retrained with "
            f"{switch('force')}."
        )


def carry_scores_over(workspace: Workspace, before: Dataset, after: Dataset) -> None:
    """Scores follow their images to new ids. Imported ones also outlast new boxes, and the arrival of images."""
    roster = Roster(workspace)
    members = roster.all().values()
    for name, old in before.splits.items():
        new = after.splits[name]
        lacking = [each for each in members if roster.has_scores(each, old) and not roster.has_scores(each, new)]
        if old.frames != new.frames:
            lacking = [each for each in lacking if not each.looks_beyond_store(new)]
        with suppress(DamagedFile):  # They are then computed or imported again.
            rows = {
                blind: _old_rows(workspace, old, new, blind) for blind in {each.facts() is None for each in lacking}
            }
            for member in lacking:
                if (own_rows := rows[member.facts() is None]) is not None:
                    roster.save_scores(member, new, roster.scores(member, old)[own_rows])


def _old_rows(workspace: Workspace, old: Split, new: Split, however_cut: bool) -> Codes | None:
    """Where each row of `new` stood in `old`. None unless they are the same samples."""
    if old.samples != new.samples:
        return None
    old_ids, new_ids = (workspace.splits.rows(split)["id"] for split in (old, new))
    if not old.modalities:
        return rows if ((rows := places(sample_ids(workspace.splits.rows(new)), old_ids)) >= 0).all() else None
    stores = [workspace.splits.store(split) for split in (old, new)]
    ways: list[list[Index]] = [[contents_of(store.index) for store in stores]]
    if however_cut:
        ways.append([{"rgb": store.whole_images[:, None]} for store in stores])
    for was, now in ways:
        old_order = in_content_order(was, sorted_by_id(old_ids.tolist())[0])
        new_order = in_content_order(now, sorted_by_id(new_ids.tolist())[0])
        if was.keys() == now.keys() and all(
            np.array_equal(was[modality][old_order], now[modality][new_order]) for modality in was
        ):
            return old_order[np.argsort(new_order)]
    return None
