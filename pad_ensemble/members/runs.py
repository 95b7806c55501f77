"""A job on today's data: the networks to train, each with its rows, and whether they are trained already."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pad_ensemble.core.arrays import Codes
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.roles import FITTING_ROLES, HELD_OUT, MAIN_SOURCE, TRAIN, VAL
from pad_ensemble.core.wording import command, option, switch
from pad_ensemble.data.folds import FoldPlan, plan_folds
from pad_ensemble.data.manifest import has
from pad_ensemble.members.jobs import Job
from pad_ensemble.members.kinds.folds import Folds, assignment_bytes
from pad_ensemble.members.member import Member
from pad_ensemble.members.roster import Roster
from pad_ensemble.recipes.member import MemberRecipe
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.migrations import adopt_checkpoint, recipe_in_format_1
from pad_ensemble.workspace.records import Split

# These change only how a step is computed, so a run can go on with others, as after running out of memory.
RESUMABLE_KEYS = ("schedule.accumulate", "schedule.compile", "schedule.precision")


class Plan:
    """A job has one run, or with folds one for each copy."""

    def __init__(self, workspace: Workspace, job: Job) -> None:
        self.workspace, self.job, self.folder = workspace, job, workspace.member_folders[job.name]
        splits, options = workspace.splits, job.options
        dataset = splits.dataset()
        train, val = (dataset.playing([role], options.data) for role in FITTING_ROLES)
        # Looking up a train split that is not there says how to add it.
        for source in options.data or ([] if train else [MAIN_SOURCE]):
            splits.select(f"{source}/{TRAIN}")
        self.folds: FoldPlan | None = None
        if options.folds is None and options.by is None:
            self.train = splits.joined(TRAIN, train)
            # A source that was too small for a val of its own is measured on the others'.
            self.held_out = splits.joined(VAL, val) if val else splits.select(VAL)
        else:
            pool = train if self._sets_val_aside(train, val) else dataset.playing(FITTING_ROLES, options.data)
            self.train = self.held_out = splits.joined(HELD_OUT, pool)
            samples = self.train.labelled().samples.assign(domain=self.train.domains)
            self.folds = plan_folds(samples, options.folds, options.by)
        self.data = {each.name: each.targets for part in (self.train, self.held_out) for each in part.labelled().splits}

    @property
    def runs(self) -> Sequence[int | None]:
        """The fold that each run leaves out."""
        return range(len(self.folds.names)) if self.folds else [None]

    @cached_property
    def assignment(self) -> bytes:
        return assignment_bytes(self.train.store().field("rgb", "digest"), self._fold_of_rows)

    def rows(self, fold: int | None) -> Codes | None:
        """Those of `train` that a run learns from. None for all."""
        if fold is None:
            return None
        store, held = self.train.store(), self._fold_of_rows == fold
        # By content, since the same image can be listed in another fold too.
        is_held_out = store.among(store.digests()[held])
        # A val keeps the frames in which no face was found, to score them. They are nothing to learn from.
        splits = self.train.splits
        may_lack_a_face = np.repeat([each.scored_whole > 0 for each in splits], [each.rows for each in splits])
        is_faceless = may_lack_a_face & (store.field("rgb", "right") == 0)
        return np.flatnonzero(~is_held_out & ~is_faceless)

    def run_fingerprint(self, fold: int | None) -> str:
        folded = [] if fold is None else [fold, self.assignment]
        return fingerprint(self._resumable_settings, self._data_fingerprint, *folded)

    def has_begun(self) -> bool:
        runs = [self.run_fingerprint(fold) for fold in self.runs]
        if not self.folds:
            adopt_checkpoint(self.folder.file("checkpoint", runs[0]), self._resumable_settings, self._data_fingerprint)
        return any(
            self.folder.file("checkpoint", run).exists() or self.folder.finished_run_file(run).exists() for run in runs
        )

    def differences(self, member: Member) -> list[str]:
        """In what a finished member is not what this plan would make. Without `data`, any sources will do."""
        found = self.job.differences(member)
        if found and not member.trainings:
            return found
        if self.job.options.data and member.data.keys() != self.data.keys():
            found.append(f"data was {','.join(sorted(member.sources))}")
        had = (len(member.copies), member.by) if isinstance(member, Folds) else None
        if had != (self.folds and (len(self.folds.names), self.folds.by)):
            found.append(f"it had {member.origin if had else 'no folds'}")
        elif (
            isinstance(member, Folds) and member.data == self.data and member.assignment != fingerprint(self.assignment)
        ):
            found.append("its folds held other samples")
        return found

    def _sets_val_aside(self, train: Sequence[Split], val: Sequence[Split]) -> bool:
        """Where the user's own folds are of train alone, val is held out from every copy."""
        with_folds = [any(has(self.workspace.splits.rows(split), "fold") for split in each) for each in (train, val)]
        return self.job.options.by in (None, "fold") and with_folds == [True, False]

    @property
    def _fold_of_rows(self) -> Codes:
        assert self.folds is not None
        return self.folds.fold_of_sample[self.train.sample_of_row]

    @property
    def _resumable_settings(self) -> dict[str, Any]:
        return {key: value for key, value in self.job.settings().items() if key not in RESUMABLE_KEYS}

    @property
    def _data_fingerprint(self) -> str:
        return fingerprint(list(self.data.values()))


def finished_member(plan: Plan) -> Member | None:
    """The member that makes this plan needless, if there is one. One with other settings is not given up unasked."""
    job, workspace = plan.job, plan.workspace
    member, has_begun = Roster(workspace).find(job.name), plan.has_begun()
    if job.options.force:
        return None
    keep_both = f"keep both with {command('train-member', option('as', 'NAME'))}"
    if member and (differences := plan.differences(member)):
        raise PadError(
            f"There is already a member {job.name}, with other settings ({first_few(differences, 3)}). Replace it with "
            f"{switch('force')}, or {keep_both}."
        )
    if member and member.is_stale(workspace.splits.dataset()):
        raise PadError(
            f"There is already a member {job.name}, trained on another train or val. Replace it with "
            f"{switch('force')}, {keep_both}, or prepare its data again."
        )
    if not member and job.name in workspace.member_folders.unfinished() and not has_begun:
        raise PadError(
            f"{job.name} has an unfinished run, with other settings or data. Repeat its command to go on with it, "
            f"start afresh with {switch('force')}, or {keep_both}."
        )
    for training in member.trainings if member else ():
        plan.folder.weights(training)
    return member


def as_begun_earlier(workspace: Workspace, job: Job) -> Job:
    """For a built-in recipe: a member or a checkpoint from before its defaults changed is taken up, not refused."""
    recipe = MemberRecipe.checked(recipe_in_format_1(job.recipe.model_dump(mode="json")), job.name)
    earlier = replace(job, recipe=job.options.applied_to(recipe, f"The settings of {job.name}"))
    if job.options.force or earlier.recipe == job.recipe:
        return job
    member = Roster(workspace).find(job.name)
    was_made_so = not earlier.differences(member) if member else Plan(workspace, earlier).has_begun()
    return earlier if was_made_so else job
