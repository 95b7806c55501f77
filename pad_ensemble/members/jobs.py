"""Deciding what to train: a member's settings, all but the data."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError
from pad_ensemble.core.files import file_name
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.settings import Options
from pad_ensemble.core.wording import command, option, switch
from pad_ensemble.data.folds import FoldBy
from pad_ensemble.members.member import Member, stored_recipe
from pad_ensemble.members.starts import Start, find_start
from pad_ensemble.recipes.files import flattened, recipe_name
from pad_ensemble.recipes.member import MemberRecipe, ScheduleName, load_member_recipe, with_a_size_that_fits
from pad_ensemble.recipes.ready_made import needs_no_training
from pad_ensemble.training.devices import resolve_device
from pad_ensemble.workspace import Workspace

# These change neither the weights nor the scores. (A file of pretrained weights counts by its content.)
IDLE_KEYS = ("description", "schedule.checkpoint_seconds", "network.weights")


@dataclass(frozen=True)
class TrainOptions(Options):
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
    # The sources to train on. By default, all.
    data: Sequence[str] = ()
    # Train this many copies, each without one fold of train and val. With `by="domain"` or `"fold"`, one for each.
    folds: int | None = None
    by: FoldBy | None = None
    # With several, folds and the members of a pipeline train side by side, one on each.
    devices: Sequence[str] = ()

    @property
    def first_device(self) -> str | None:
        return self.devices[0] if self.devices else self.device

    def applied_to(self, recipe: MemberRecipe, origin: object) -> MemberRecipe:
        changes = dict(self.changes)
        if self.epochs is not None:
            changes |= {"schedule.epochs": self.epochs, "schedule.steps": None}
        if self.weights and (self.init_from or not self.pretrained):
            raise PadError(
                f"{option('weights')}, {option('init-from')} and {switch('no-pretrained')} each say how to start. Use "
                "one of them."
            )
        if self.weights:
            changes |= {"network.pretrained": True, "network.weights": str(self.weights)}
        if not self.pretrained:
            changes["network.pretrained"] = False
        changed, named = recipe.changed(changes, origin), flattened(changes)
        return with_a_size_that_fits(changed) if "network.name" in named and "views.size" not in named else changed


@dataclass(frozen=True)
class Job:
    """One member to train, with all that decides what it will be, apart from the data."""

    name: str
    recipe: MemberRecipe
    schedule: str
    options: TrainOptions
    # The recipe as it was named, and as it stood before the options changed it.
    source: str
    base: MemberRecipe
    start: Start | None = None
    # For distillation: each training row's probability of attack, according to the teacher.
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

    def changes(self) -> dict[str, Any]:
        """The settings in which it differs from the recipe that was named."""
        base, own = (flattened(each.model_dump(mode="json")) for each in (self.base, self.recipe))
        changed = {key: value for key, value in own.items() if value is not None and value != base.get(key)}
        others = {"seed": self.options.seed, "init_from": self.options.init_from and str(self.options.init_from)}
        return changed | {key: value for key, value in others.items() if value}

    def differences(self, member: Member) -> list[str]:
        """The settings in which a finished member is not what this job would make."""
        if not member.trainings:
            return [f"it was {member.origin}"]
        training, new = member.trainings[0], self.settings()
        old = _settings(stored_recipe(member), training.model_dump(include=set(self.origins)))
        return [f"{key} was {old.get(key)}" for key in sorted({*old, *new}) if old.get(key) != new.get(key)]


def plan_job(
    workspace: Workspace,
    source: str | Path,
    name: str | None,
    options: TrainOptions,
    typed: Collection[object] | None = None,
) -> Job:
    """`typed` holds the names that the user gave, not a recipe. By default: `source`, and those in `options`."""
    name = name or recipe_name(source)
    file_name("member", name)
    if needs_no_training(source):
        raise PadError(f"{source} needs no training. Add it with {command('add-member')}.")
    schedule = options.schedule or ("short" if resolve_device(options.first_device).type == "cpu" else "full")
    base = load_member_recipe(source, schedule)
    recipe = options.applied_to(base, f"The settings of {name}")
    named = typed_names([source], options) if typed is None else typed
    workspace.trusted_names |= {each for each in recipe.users_code if each in named}
    workspace.require_trust(recipe.users_code, f"The recipe of {name}")
    for device in options.devices:
        resolve_device(device)
    start = find_start(workspace, options.init_from) if options.init_from else None
    return Job(name, recipe, schedule, options, str(source), base, start)


def typed_names(sources: Iterable[object], options: TrainOptions) -> list[object]:
    values = flattened(options.changes).values()
    tables = [
        each for value in values if isinstance(value, list | tuple) for each in value if isinstance(each, Mapping)
    ]
    return [*sources, *values, *(table.get("name") for table in tables)]


def _settings(recipe: MemberRecipe, origins: Mapping[str, Any]) -> dict[str, Any]:
    keys = flattened(recipe.model_dump(mode="json"))
    return {key: value for key, value in keys.items() if key not in IDLE_KEYS} | dict(origins)
