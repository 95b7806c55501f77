"""Training one network of a plan, and storing its weights."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pad_ensemble.core.checksums import is_whole
from pad_ensemble.core.errors import DamagedFile
from pad_ensemble.core.files import read_record, write_bytes, write_record
from pad_ensemble.core.progress import log
from pad_ensemble.data.measuring import measure_ranges
from pad_ensemble.members.feeds import Feed
from pad_ensemble.members.jobs import Job
from pad_ensemble.members.kinds.trained import Trained
from pad_ensemble.members.runs import Plan
from pad_ensemble.training.classifiers import flops_per_view
from pad_ensemble.training.learner import Learner
from pad_ensemble.training.loop import Trainer
from pad_ensemble.training.ranks import Ranks
from pad_ensemble.training.snapshot import to_safetensors
from pad_ensemble.training.tensorboard_log import tensorboard_log
from pad_ensemble.training.validation import Validator


def build_trainer(plan: Plan, fold: int | None, ranks: Ranks, feed: Feed | None = None) -> Trainer:
    job, feed = plan.job, feed or Feed(plan, fold)
    with feed.seeded():
        learner = Learner(feed.classifier(feed.labels.heads), job.recipe, feed.labels.available)
    name = job.name if fold is None else f"{job.name}, fold {fold + 1} of {len(plan.runs)}"
    return Trainer(name, learner, feed.batches(learner.targets), job.recipe.schedule, ranks)


def train_network(plan: Plan, fold: int | None, ranks: Ranks) -> Trained:
    """A run that was interrupted goes on, and one that has finished is not made again."""
    run = plan.run_fingerprint(fold)
    if finished := ranks.on_first(lambda: _finished_run(plan, run)):
        return finished
    feed = Feed(plan, fold)
    trainer, checkpoint = build_trainer(plan, fold, ranks, feed), plan.folder.file("checkpoint", run)
    _announce(trainer, plan.job)
    batches, held_out = trainer.batches, plan.held_out
    # Whatever else can fail is done before the training, not after it.
    measured = {
        "flops_per_view": flops_per_view(trainer.state.learner.member, batches.views),
        "quality": measure_ranges(batches.store),
    }
    if snapshot := ranks.on_first(lambda: _sound_checkpoint(checkpoint)):
        trainer.state.restore(snapshot)
        log.info(f"{trainer.name}: going on from step {trainer.state.progress.step:,}")
    metric = plan.workspace.splits.dataset().metric
    validator = (
        Validator(
            held_out.store(margin=batches.views.margin),
            held_out.rows,
            batches.views,
            trainer.plan.schedule,
            metric,
            ranks,
        )
        if fold is None
        else None
    )
    with tensorboard_log(plan.folder.log_folder(fold) if ranks.writes else None, trainer.state.progress.step) as record:
        trainer.run(validator, partial(write_bytes, checkpoint), len(held_out.rows) // len(plan.runs), record)
    return ranks.on_first(lambda: _stored(plan, run, feed, trainer, measured))


def _announce(trainer: Trainer, job: Job) -> None:
    steps, batches = trainer.plan.steps, trainer.batches
    log.info(
        f"{trainer.name}: {job.schedule} schedule, {steps:,} steps of {trainer.pass_size * trainer.passes} "
        f"({steps / trainer.plan.steps_per_epoch:.1f} epochs) on {trainer.ranks.device} in {trainer.precision}"
    )
    if left_out := trainer.state.learner.left_out:
        log.info(f"{trainer.name}: train has no {', '.join(left_out)}, so the loss leaves that out.")
    if "live_map" in batches.targets and "depth_map" in batches.labels.available - {batches.labels.live_map_modality}:
        log.warning(f"{trainer.name}: most live samples of train have no depth map, so all get the binary map.")


def _stored(plan: Plan, run: str, feed: Feed, trainer: Trainer, measured: Mapping[str, Any]) -> Trained:
    progress = trainer.state.progress
    training = feed.stored(
        plan.folder,
        to_safetensors(trainer.state.best_weights),
        parameters=sum(parameter.numel() for parameter in trainer.state.learner.member.parameters()),
        device=str(trainer.ranks.device),
        precision=trainer.precision,
        seconds=progress.seconds,
        best_step=progress.best.step,
        history=[validation.model_dump(exclude_none=True) for validation in progress.history],
        **measured,
    )
    network = Trained(name=plan.job.name, fingerprint=training.fingerprint, data=plan.data, training=training)
    write_record(plan.folder.finished_run_file(run), network)
    plan.folder.file("checkpoint", run).unlink(missing_ok=True)
    return network


def _finished_run(plan: Plan, run: str) -> Trained | None:
    if (file := plan.folder.finished_run_file(run)).exists():
        try:
            network = read_record(file, Trained, "")
            plan.folder.weights(network.training)
            return network
        except DamagedFile:
            log.warning(f"{file} or its weights are damaged, so that run starts afresh.")
    return None


def _sound_checkpoint(file: Path) -> bytes | None:
    if not file.exists():
        return None
    if is_whole(content := file.read_bytes()):
        return content
    log.warning(f"{file} is damaged, so training starts afresh.")
    return None
