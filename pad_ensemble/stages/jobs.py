"""Deciding what to train: a member's settings, and whether a finished or interrupted run already has them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.files import file_name
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.recipes.files import flattened, recipe_name
from pad_ensemble.recipes.member import MemberRecipe, ScheduleName, load_member_recipe
from pad_ensemble.stages.starts import Start, find_start
from pad_ensemble.stages.trained import recipe_of, require_trust
from pad_ensemble.training.devices import resolve_device
from pad_ensemble.workspace import Workspace, is_stale
from pad_ensemble.workspace.migrations import adopt_checkpoint
from pad_ensemble.workspace.records import MemberRecord

# These change neither the weights nor the scores. (A file of pretrained weights counts by its content.)
IDLE_KEYS = ("description", "schedule.checkpoint_seconds", "network.weights")
# These change only how a step is computed, so a run can go on with others, as after running out of memory.
RESUMABLE_KEYS = ("schedule.accumulate", "schedule.compile", "schedule.precision")


@dataclass(frozen=True)
class TrainOptions:
    epochs: float | None = None
    # Recipe keys to override, such as {"schedule.batch_size": 32}.
    changes: Mapping[str, Any] = field(default_factory=dict)
    # By default, short on a CPU and full on anything else.
    schedule: ScheduleName | None = None
    seed: int = 0
    device: str | None = None
    pretrained: bool = True
    # The backbone's pretrained weights, in place of a download.
    weights: Path | None = None
    # A member of this workspace, a member's folder in another, or its weights file.
    init_from: str | Path | None = None
    force: bool = False

    def applied_to(self, recipe: MemberRecipe, origin: object) -> MemberRecipe:
        changes = dict(self.changes)
        if self.epochs is not None:
            changes |= {"schedule.epochs": self.epochs, "schedule.steps": None}
        if self.weights and (self.init_from or not self.pretrained):
            raise PadError("--weights, --init-from and --no-pretrained each say how to start. Use one of them.")
        if self.weights:
            changes |= {"network.pretrained": True, "network.weights": str(self.weights)}
        if not self.pretrained:
            changes["network.pretrained"] = False
        return recipe.changed(changes, origin)


@dataclass(frozen=True)
class Job:
    """One member to train, with all that decides what it will be, apart from the data."""

    name: str
    recipe: MemberRecipe
    schedule: str
    options: TrainOptions
    start: Start | None = None
    # For distillation: each training sample's probability of attack, according to the teacher.
    teacher: Floats | None = None

    @cached_property
    def origins(self) -> dict[str, Any]:
        network = self.recipe.network
        backbone = Path(network.weights) if network.weights and network.pretrained else None
        weights = (
            self.start.weights if self.start else backbone.read_bytes() if backbone and backbone.is_file() else None
        )
        return {
            "seed": self.options.seed,
            "started_from": None if weights is None else fingerprint(weights),
            "teacher": None if self.teacher is None else fingerprint(np.sort(self.teacher).tobytes()),
        }

    def settings(self) -> dict[str, Any]:
        return _settings(self.recipe, self.origins)

    def differences(self, member: MemberRecord) -> list[str]:
        """The settings in which a finished member is not what this job would make."""
        if member.training is None:
            return ["it was imported"]
        new = self.settings()
        old = _settings(recipe_of(member), member.training.model_dump(include=set(self.origins)))
        return [f"{key} was {old.get(key)}" for key in sorted({*old, *new}) if old.get(key) != new.get(key)]


def plan_job(
    workspace: Workspace,
    source: str | Path,
    name: str | None,
    options: TrainOptions,
    typed: Collection[object] | None = None,
) -> Job:
    """`typed` holds the names that the user gave, not a recipe. By default: `source`, and a network in `options`."""
    name = name or recipe_name(source)
    file_name("member", name)
    schedule = options.schedule or ("short" if resolve_device(options.device).type == "cpu" else "full")
    recipe = options.applied_to(load_member_recipe(source, schedule), f"The settings of {name}")
    if recipe.network.name in (typed_networks([source], options) if typed is None else typed):
        workspace.trusted_networks.add(recipe.network.name)
    require_trust(workspace, recipe.network, f"The recipe of {name}")
    return Job(name, recipe, schedule, options, find_start(workspace, options.init_from) if options.init_from else None)


def typed_networks(sources: Iterable[object], options: TrainOptions) -> list[object]:
    changes = flattened(options.changes)
    return [*sources, *(value for key, value in changes.items() if key.endswith("network.name"))]


def finished_member(workspace: Workspace, job: Job) -> MemberRecord | None:
    """The member that makes this job needless, if there is one. One with other settings is not given up unasked."""
    member = workspace.members.find(job.name)
    if job.options.force:
        return None
    if member and (differences := job.differences(member)):
        raise PadError(
            f"There is already a member {job.name}, with other settings ({first_few(differences, 3)}). Replace it with "
            "--force, or keep both with train-member --as NAME."
        )
    if member and is_stale(member, workspace.splits.dataset()):
        raise PadError(
            f"There is already a member {job.name}, trained on another train or val. Replace it with --force, keep "
            "both with train-member --as NAME, or prepare its data again."
        )
    if member:
        workspace.members.files(member).weights()
        return member
    if job.name in workspace.members.unfinished() and not checkpoint_file(workspace, job).exists():
        raise PadError(
            f"{job.name} has an unfinished run, with other settings or data. Repeat its command to go on with it, "
            "start afresh with --force, or keep both with train-member --as NAME."
        )
    return None


def checkpoint_file(workspace: Workspace, job: Job) -> Path:
    settings = {key: value for key, value in job.settings().items() if key not in RESUMABLE_KEYS}
    training_data = workspace.splits.dataset().training_data
    file = workspace.members.checkpoint_file(job.name, fingerprint(settings, training_data))
    adopt_checkpoint(file, settings, training_data)
    return file


def _settings(recipe: MemberRecipe, origins: Mapping[str, Any]) -> dict[str, Any]:
    keys = flattened(recipe.model_dump(mode="json"))
    return {key: value for key, value in keys.items() if key not in IDLE_KEYS} | dict(origins)
