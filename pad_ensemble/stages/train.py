"""The training stage: from a recipe to a member with cached val scores."""

import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch

from pad_ensemble.core.checksums import is_whole
from pad_ensemble.core.files import write_bytes
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.progress import log
from pad_ensemble.data.manifest import attack_flags
from pad_ensemble.data.measuring import measure_ranges
from pad_ensemble.imaging.views import SCORING_VERSION
from pad_ensemble.inference.scoring import score_rows
from pad_ensemble.metrics import auc, probability
from pad_ensemble.stages.jobs import Job, TrainOptions, checkpoint_file, finished_member, plan_job
from pad_ensemble.stages.splits import labelled
from pad_ensemble.stages.starts import require_unseen_val
from pad_ensemble.stages.trained import read_weights, require_modalities, require_scorable
from pad_ensemble.training.batches import Batches, map_modalities
from pad_ensemble.training.classifiers import build_classifier, flops_per_view, scorer_of
from pad_ensemble.training.devices import seed_torch
from pad_ensemble.training.labels import Labels
from pad_ensemble.training.learner import Learner
from pad_ensemble.training.levels import measure_levels
from pad_ensemble.training.loop import Trainer
from pad_ensemble.training.ranks import Ranks
from pad_ensemble.training.sampling import BalancedSampler
from pad_ensemble.training.snapshot import to_safetensors
from pad_ensemble.training.validation import Validator
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import MemberRecord, Training


def train_member(
    workspace: Workspace, recipe: str | Path, name: str | None = None, options: TrainOptions | None = None
) -> MemberRecord:
    """Train a built-in member, a TOML recipe, `timm:NAME` or `module:callable`. An interrupted run goes on."""
    return run_job(workspace, plan_job(workspace, recipe, name, options or TrainOptions()))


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


def build_trainer(workspace: Workspace, job: Job, ranks: Ranks) -> Trainer:
    train, recipe = workspace.splits["train"], job.recipe
    views = recipe.views.model_copy(update={"margin": min(recipe.views.margin, train.usable_margin)})
    require_modalities(workspace, job.name, views, train)
    store = workspace.splits.store(train)
    labels = Labels(workspace.splits.samples(train), recipe.network.heads, job.teacher)
    levels = measure_levels(store, [*views.planes, *map_modalities(labels.available, labels)], "train")
    require_scorable(workspace, job.name, views, levels, workspace.splits["val"])
    if job.start:
        require_unseen_val(workspace, job.start)
    with torch.random.fork_rng([]):
        seed_torch(job.options.seed, torch.device("cpu"))
        member = build_classifier(
            recipe, labels.heads, levels, read_weights(job.start.weights, job.start.origin) if job.start else None
        )
        learner = Learner(member, recipe, labels.available)
    batches = Batches(
        store,
        labels,
        learner.targets,
        views,
        recipe.augment,
        levels,
        BalancedSampler(labels.is_attack, job.options.seed),
    )
    return Trainer(job.name, learner, batches, recipe.schedule, ranks)


def _train(workspace: Workspace, job: Job, ranks: Ranks) -> MemberRecord:
    dataset = workspace.splits.dataset()
    trainer = build_trainer(workspace, job, ranks)
    val, plan, batches = dataset.splits["val"], trainer.plan, trainer.batches
    store, samples = workspace.splits.store(val), workspace.splits.samples(val)
    checkpoint = checkpoint_file(workspace, job)
    log.info(
        f"{job.name}: {job.schedule} schedule, {plan.steps:,} steps of {trainer.pass_size * trainer.passes} "
        f"({plan.steps / plan.steps_per_epoch:.1f} epochs) on {ranks.device} in {trainer.precision}"
    )
    if left_out := trainer.state.learner.left_out:
        log.info(f"{job.name}: train has no {', '.join(left_out)}, so the loss leaves that out.")
    if "live_map" in batches.targets and "depth_map" in batches.labels.available - {batches.labels.live_map_modality}:
        log.warning(f"{job.name}: most live samples of train have no depth map, so all get the binary map.")
    # Whatever else can fail is done before the training, not after it.
    flops, quality = flops_per_view(trainer.state.learner.member, batches.views), measure_ranges(batches.store)
    if snapshot := ranks.on_first(lambda: _sound_checkpoint(checkpoint)):
        trainer.state.restore(snapshot)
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
        weights = to_safetensors(state.best_weights)
        training = Training(
            recipe=job.recipe.model_dump(mode="json"),
            schedule=job.schedule,
            data=dataset.training_data,
            margin=batches.views.margin,
            heads=batches.labels.heads,
            levels={modality: batches.levels[modality] for modality in batches.views.planes},
            parameters=sum(parameter.numel() for parameter in member.parameters()),
            flops_per_view=flops,
            quality=quality,
            checksum=fingerprint(weights),
            scoring=SCORING_VERSION,
            device=str(ranks.device),
            precision=trainer.precision,
            seconds=state.progress.seconds + time.monotonic() - trained_at,
            best_step=state.progress.best.step,
            history=[validation.model_dump() for validation in state.progress.history],
            val_auc=auc(scores, attack_flags(samples)),
            **job.origins,
        )
        made = (
            training.model_dump(include={"margin", "levels"}),
            job.recipe.model_dump(include={"network", "views", "score"}),
        )
        record = MemberRecord(name=job.name, fingerprint=fingerprint(weights, made), training=training)
        files = workspace.members.files(record)
        write_bytes(files.weights_file, weights)
        files.save_seen(np.concatenate([batches.store.digests().ravel(), *([job.start.seen] if job.start else [])]))
        workspace.members.save_scores(record, val, samples["id"].tolist(), scores)
        workspace.members.save(record, dataset)
        return record

    return ranks.on_first(save)


def _sound_checkpoint(file: Path) -> bytes | None:
    if not file.exists():
        return None
    if is_whole(content := file.read_bytes()):
        return content
    log.warning(f"{file} is damaged, so training starts afresh.")
    return None
