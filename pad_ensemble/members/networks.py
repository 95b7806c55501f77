"""Training one network of a plan, and storing its weights."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from pad_ensemble.core.checksums import is_whole
from pad_ensemble.core.errors import DamagedFile, refuse_for
from pad_ensemble.core.files import read_record, write_bytes, write_record
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.progress import log
from pad_ensemble.data.manifest import column
from pad_ensemble.data.measuring import measure_ranges
from pad_ensemble.imaging.views import SCORING_VERSION, Levels
from pad_ensemble.inference.facts import MemberFacts
from pad_ensemble.members.jobs import Job
from pad_ensemble.members.kinds.trained import Trained
from pad_ensemble.members.needs import why_lacking, why_unfit
from pad_ensemble.members.runs import Plan
from pad_ensemble.members.starts import require_unseen
from pad_ensemble.training.batches import Batches, map_modalities
from pad_ensemble.training.classifiers import build_classifier, flops_per_view, read_weights
from pad_ensemble.training.devices import seed_torch
from pad_ensemble.training.labels import Labels
from pad_ensemble.training.learner import Learner
from pad_ensemble.training.levels import measure_levels
from pad_ensemble.training.loop import Trainer
from pad_ensemble.training.ranks import Ranks
from pad_ensemble.training.sampling import BalancedSampler
from pad_ensemble.training.snapshot import to_safetensors
from pad_ensemble.training.validation import Validator
from pad_ensemble.workspace.records import Training
from pad_ensemble.workspace.selections import Selection


def build_trainer(plan: Plan, fold: int | None, ranks: Ranks) -> Trainer:
    workspace, job, recipe, train = plan.workspace, plan.job, plan.job.recipe, plan.train
    margin = min(recipe.views.margin, *(split.usable_margin for split in train.splits))
    views = recipe.views.model_copy(update={"margin": margin})
    for split in train.splits:
        refuse_for(why_lacking(workspace, job.name, views.planes, split))
    rows = plan.rows(fold)
    store, own = train.store(rows), slice(None) if rows is None else rows
    # From all rows, so that every copy has the same heads.
    labels = Labels(train.rows, recipe.network.heads, job.teacher).of_rows(own)
    levels = measure_levels(store, [*views.planes, *map_modalities(labels.available, labels)], train.name)
    facts = MemberFacts(name=job.name, views=views, levels=levels, on_boxes=on_boxes(train))
    for split in dict.fromkeys([*train.splits, *plan.held_out.splits]):
        refuse_for(why_unfit(workspace, facts, split))
    if job.start:
        require_unseen(job.start, plan.held_out)

    seed = job.options.seed if fold is None else job.options.seed * len(plan.runs) + fold
    with torch.random.fork_rng([]):
        seed_torch(seed, torch.device("cpu"))
        weights = read_weights(job.start.weights, job.start.origin) if job.start else None
        learner = Learner(build_classifier(recipe, labels.heads, levels, weights), recipe, labels.available)
    by_domain = recipe.schedule.balance == "domain"
    domains = pd.factorize(train.domains, sort=True)[0][train.sample_of_row][own] if by_domain else None
    sampler = BalancedSampler(labels.is_attack, seed, domains)
    batches = Batches(store, labels, learner.targets, views, recipe.augment, levels, sampler)
    return Trainer(
        job.name if fold is None else f"{job.name}, fold {fold + 1} of {len(plan.runs)}",
        learner,
        batches,
        recipe.schedule,
        ranks,
    )


def on_boxes(train: Selection) -> bool:
    return any(split.framing == "boxes" for split in train.splits)


def train_network(plan: Plan, fold: int | None, ranks: Ranks) -> Trained:
    """A run that was interrupted goes on, and one that has finished is not made again."""
    run = plan.run_fingerprint(fold)
    if finished := ranks.on_first(lambda: _finished_run(plan, run)):
        return finished
    trainer, checkpoint = build_trainer(plan, fold, ranks), plan.folder.file("checkpoint", run)
    _announce(trainer, plan.job)
    if (
        fold == 0
        and plan.folds
        and plan.folds.by == "subject"
        and (nameless := (column(plan.train.samples, "subject") == "").sum())
    ):
        log.warning(
            f"{nameless:,} samples have no subject, so one person may be in several folds, which flatters figures."
        )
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
        Validator(held_out.store(), held_out.rows, batches.views, trainer.plan.schedule, metric, ranks)
        if fold is None
        else None
    )
    trainer.run(validator, partial(write_bytes, checkpoint), faces_to_score=len(held_out.rows) // len(plan.runs))
    return ranks.on_first(lambda: _stored(plan, run, trainer, measured))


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


def _stored(plan: Plan, run: str, trainer: Trainer, measured: Mapping[str, Any]) -> Trained:
    job, batches, progress = plan.job, trainer.batches, trainer.state.progress
    weights = to_safetensors(trainer.state.best_weights)
    levels: dict[str, Levels] = {modality: batches.levels[modality] for modality in batches.views.planes}
    looks = job.recipe.model_dump(include={"network", "views", "score"})
    digest = fingerprint(weights, looks, batches.views.margin, [each.model_dump() for each in levels.values()])
    training = Training(
        fingerprint=digest,
        recipe=job.recipe.model_dump(mode="json"),
        schedule=job.schedule,
        margin=batches.views.margin,
        on_boxes=on_boxes(plan.train),
        heads=batches.labels.heads,
        levels=levels,
        parameters=sum(parameter.numel() for parameter in trainer.state.learner.member.parameters()),
        checksum=fingerprint(weights),
        scoring=SCORING_VERSION,
        device=str(trainer.ranks.device),
        precision=trainer.precision,
        seconds=progress.seconds,
        best_step=progress.best.step,
        history=[validation.model_dump(exclude_none=True) for validation in progress.history],
        **measured,
        **job.origins,
    )
    network = Trained(name=job.name, fingerprint=digest, data=plan.data, training=training)
    write_bytes(plan.folder.file("weights", digest), weights)
    plan.folder.save_seen(
        digest, np.concatenate([batches.store.digests().ravel(), *([job.start.seen] if job.start else [])])
    )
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
