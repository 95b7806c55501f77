"""The training stage: from a recipe to a member with cached val scores."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pad_ensemble.datasets.manifest import attack_flags
from pad_ensemble.errors import PadError, first_few
from pad_ensemble.fingerprints import fingerprint
from pad_ensemble.metrics import Floats, auc, probability
from pad_ensemble.pipelines.splits import labelled
from pad_ensemble.pipelines.trained import read_weights, recipe_of, require_planes, require_scorable, training_of
from pad_ensemble.progress import log
from pad_ensemble.recipes.files import flattened, recipe_name
from pad_ensemble.recipes.member import MemberRecipe, ScheduleName, load_member_recipe
from pad_ensemble.training.batches import Batches, map_planes
from pad_ensemble.training.devices import resolve_device, seed_torch
from pad_ensemble.training.labels import Labels
from pad_ensemble.training.learner import Learner
from pad_ensemble.training.levels import measure_levels
from pad_ensemble.training.loop import Trainer
from pad_ensemble.training.members import build_member, flops_per_view, scorer_of
from pad_ensemble.training.ranks import Ranks
from pad_ensemble.training.scoring import score_rows
from pad_ensemble.training.snapshot import to_safetensors
from pad_ensemble.training.validation import Validator
from pad_ensemble.workspace import Workspace, is_stale
from pad_ensemble.workspace.files import file_name, write_bytes
from pad_ensemble.workspace.records import MemberRecord, Training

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
    start: Path | None = None
    # For distillation: each training sample's chance of attack, according to the teacher.
    teacher: Floats | None = None

    @cached_property
    def origins(self) -> dict[str, Any]:
        network = self.recipe.network
        start = self.start or (Path(network.weights) if network.weights and network.pretrained else None)
        return {
            "seed": self.options.seed,
            "started_from": fingerprint(start.read_bytes()) if start and start.is_file() else None,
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


def train_member(
    workspace: Workspace, recipe: str | Path, name: str | None = None, options: TrainOptions | None = None
) -> MemberRecord:
    """Train a built-in member, a TOML recipe, `timm:NAME` or `module:callable`. An interrupted run goes on."""
    return run_job(workspace, plan_job(workspace, recipe, name, options or TrainOptions()))


def plan_job(workspace: Workspace, source: str | Path, name: str | None, options: TrainOptions) -> Job:
    name = name or recipe_name(source)
    file_name("member", name)
    schedule = options.schedule or ("short" if resolve_device(options.device).type == "cpu" else "full")
    recipe = options.applied_to(load_member_recipe(source, schedule), f"The settings of {name}")
    workspace.trusted_networks.add(recipe.network.name)
    return Job(name, recipe, schedule, options, _starting_weights(workspace, options.init_from))


def run_job(workspace: Workspace, job: Job) -> MemberRecord:
    for split in ("train", "val"):
        labelled(workspace.splits[split])
    ranks = Ranks.join(job.options.device)
    with ExitStack() as held:

        def claim() -> MemberRecord | None:
            held.enter_context(workspace.members.lock(job.name))
            return finished_member(workspace, job)

        if finished := ranks.on_first(claim):
            log.info(f"{job.name} is already trained with these settings, so it is reused (--force retrains it).")
            return finished
        return _train(workspace, job, ranks)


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
    if member and not is_stale(member, workspace.splits.dataset()):
        return member
    if job.name in workspace.members.unfinished() and not _checkpoint_file(workspace, job).exists():
        raise PadError(
            f"{job.name} has an unfinished run, with other settings or data. Repeat its command to go on with it, "
            "start afresh with --force, or keep both with train-member --as NAME."
        )
    return None


def build_trainer(workspace: Workspace, job: Job, ranks: Ranks) -> Trainer:
    train, recipe = workspace.splits["train"], job.recipe
    views = recipe.views.model_copy(update={"margin": min(recipe.views.margin, train.usable_margin)})
    require_planes(workspace, job.name, views, train)
    store = workspace.splits.store(train)
    labels = Labels(workspace.splits.samples(train), recipe.network.heads, job.teacher)
    levels = measure_levels(store, [*views.planes, *map_planes(labels.available, labels)], "train")
    require_scorable(workspace, job.name, views, levels, workspace.splits["val"])
    with torch.random.fork_rng([]):
        seed_torch(job.options.seed, torch.device("cpu"))
        member = build_member(recipe, labels.heads, levels, read_weights(job.start) if job.start else None)
        learner = Learner(member, recipe, labels.available)
    batches = Batches(store, labels, learner.targets, views, recipe.augment, levels, job.options.seed)
    return Trainer(job.name, learner, batches, recipe.schedule, ranks)


def _train(workspace: Workspace, job: Job, ranks: Ranks) -> MemberRecord:
    dataset = workspace.splits.dataset()
    trainer = build_trainer(workspace, job, ranks)
    val, plan, batches = dataset.splits["val"], trainer.plan, trainer.batches
    store, samples = workspace.splits.store(val), workspace.splits.samples(val)
    checkpoint = _checkpoint_file(workspace, job)
    log.info(
        f"{job.name}: {job.schedule} schedule, {plan.steps:,} steps of {trainer.pass_size * trainer.passes} "
        f"({plan.steps / plan.steps_per_epoch:.1f} epochs) on {ranks.device} in {trainer.precision}"
    )
    if left_out := trainer.state.learner.left_out:
        log.info(f"{job.name}: train has no {', '.join(left_out)}, so the loss leaves that out.")
    if "live_map" in batches.targets and "depth_map" in batches.labels.available - {batches.labels.live_map_plane}:
        log.warning(f"{job.name}: most live samples of train have no depth map, so all get the binary map.")
    if ranks.on_first(checkpoint.exists):
        trainer.state.restore(ranks.on_first(checkpoint.read_bytes))
        log.info(f"{job.name}: going on from step {trainer.state.progress.step:,}")

    validator = Validator(store, samples, batches.views, plan.schedule, dataset.metric, ranks)
    state = trainer.run(validator, lambda snapshot: write_bytes(checkpoint, snapshot))
    trained_at, member = time.monotonic(), state.learner.member
    member.load_state_dict(state.best_weights)
    scorer = scorer_of(member, batches.views, ranks.device)
    scores = probability(
        ranks.shared_out(lambda rows: score_rows([scorer], store, rows, "val"), np.arange(len(store)))[:, 0]
    )

    def save() -> MemberRecord:
        training = Training(
            recipe=job.recipe.model_dump(mode="json"),
            schedule=job.schedule,
            data=dataset.training_data,
            margin=batches.views.margin,
            heads=batches.labels.heads,
            levels={plane: batches.levels[plane] for plane in batches.views.planes},
            parameters=sum(parameter.numel() for parameter in member.parameters()),
            flops_per_view=flops_per_view(member, batches.views),
            device=str(ranks.device),
            precision=trainer.precision,
            seconds=state.progress.seconds + time.monotonic() - trained_at,
            best_step=state.progress.best.step,
            history=[validation.model_dump() for validation in state.progress.history],
            val_auc=auc(scores, attack_flags(samples)),
            **job.origins,
        )
        weights = to_safetensors(state.best_weights)
        made = (
            training.model_dump(include={"margin", "levels"}),
            job.recipe.model_dump(include={"network", "views", "score"}),
        )
        record = MemberRecord(name=job.name, fingerprint=fingerprint(weights, made), training=training)
        write_bytes(workspace.members.weights_file(record), weights)
        workspace.members.save_scores(record, val, samples["id"].tolist(), scores)
        workspace.members.save(record, dataset)
        return record

    return ranks.on_first(save)


def _checkpoint_file(workspace: Workspace, job: Job) -> Path:
    settings = {key: value for key, value in job.settings().items() if key not in RESUMABLE_KEYS}
    return workspace.members.checkpoint_file(job.name, fingerprint(settings, workspace.splits.dataset().training_data))


def _settings(recipe: MemberRecipe, origins: Mapping[str, Any]) -> dict[str, Any]:
    keys = flattened(recipe.model_dump(mode="json"))
    return {key: value for key, value in keys.items() if key not in IDLE_KEYS} | dict(origins)


def _starting_weights(workspace: Workspace, source: str | Path | None) -> Path | None:
    if source is None:
        return None
    path = Path(source)
    if path.is_file():
        return path
    if len(path.parts) > 1:
        workspace, source = Workspace.holding_member(path)
    member = workspace.members[str(source)]
    training_of(member)
    return workspace.members.weights_file(member)
