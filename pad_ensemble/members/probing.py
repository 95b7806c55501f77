"""Fitting the probes of a plan. The features are worked out once, so each further fold costs only its head."""

import time
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import save

from pad_ensemble.core.files import write_bytes
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.progress import log, progress_bar
from pad_ensemble.core.threads import prefetched
from pad_ensemble.data.measuring import measure_ranges
from pad_ensemble.members.encoders import Encoder
from pad_ensemble.members.feeds import Feed
from pad_ensemble.members.kinds.probe import Probe
from pad_ensemble.members.kinds.trained import Trained
from pad_ensemble.members.runs import Plan
from pad_ensemble.nn.classifier import Classifier, ReadOut, output_named
from pad_ensemble.recipes.member import Augment
from pad_ensemble.training.classifiers import flops_per_view
from pad_ensemble.training.devices import seed_torch, tuned
from pad_ensemble.training.learner import example_outputs
from pad_ensemble.training.linear_head import equal_shares, fit_head
from pad_ensemble.training.loop import Timetable
from pad_ensemble.training.snapshot import to_safetensors


def frozen_network(feed: Feed) -> Classifier:
    with feed.seeded():
        network = feed.classifier(heads={}).eval()
    output_named(example_outputs(network, feed.recipe), "features")
    return network.eval()


def fit_probes(plan: Plan, device: torch.device) -> list[Trained]:
    """One for each run."""
    started, feed, recipe = time.monotonic(), Feed(plan, None), plan.job.recipe
    network = frozen_network(feed)
    weights = to_safetensors(network.state_dict())
    checksum = fingerprint(weights)
    write_bytes(plan.folder.file("encoder", checksum), weights)
    encoder = Encoder(plan.workspace, recipe, feed.facts, checksum, lambda: network, device)

    plain = np.concatenate([encoder.features(split) for split in plan.train.splits])
    changed = (
        _of_changed_views(plan, feed, encoder)
        if recipe.augment != Augment(flip=False)
        else np.empty((0, 2 + plain.shape[1]))
    )
    rows = np.concatenate([np.arange(len(plain)), changed[:, 0].astype(np.int64)])
    is_simulated = np.concatenate([np.zeros(len(plain)), changed[:, 1]]) > 0
    features, labels = np.concatenate([plain, changed[:, 2:]], dtype=np.float32), feed.labels
    is_attack, p_attack = labels.is_attack[rows] | is_simulated, np.where(is_simulated, 1, labels.p_attack[rows])
    groups = labels.domains[rows] if recipe.schedule.balance == "domain" else np.zeros_like(rows)

    shared = {
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "flops_per_view": flops_per_view(ReadOut(network), feed.facts.views),
        "seconds": (time.monotonic() - started) / len(plan.runs),
    }
    probes: list[Trained] = []
    for fold in plan.runs:
        own, own_feed = slice(None) if (learnt := plan.rows(fold)) is None else np.isin(rows, learnt), Feed(plan, fold)
        weight, bias = fit_head(
            features[own], p_attack[own], equal_shares(is_attack[own], groups[own]), recipe.schedule.weight_decay
        )
        head = save({"weight": np.array([weight], np.float32), "bias": np.array([bias], np.float32)})
        training = own_feed.stored(
            plan.folder,
            head,
            checksum,
            quality=measure_ranges(own_feed.store),
            device=str(device),
            precision="fp32",
            best_step=0,
            history=[],
            **shared,
        )
        probes.append(
            Probe(
                name=plan.job.name,
                fingerprint=training.fingerprint,
                data=plan.data,
                training=training,
                encoder=checksum,
            )
        )
    return probes


def _of_changed_views(plan: Plan, feed: Feed, encoder: Encoder) -> NDArray[np.float32]:
    """For each view of the schedule's batches: its row, whether it is a simulated attack, and its features."""
    schedule, batches = plan.job.recipe.schedule, feed.batches(["label"])
    steps = Timetable.of(schedule, len(batches)).steps
    log.info(f"{plan.job.name}: working out the features of {steps * schedule.batch_size:,} augmented views")
    tables = []
    with progress_bar(plan.job.name, steps, "batch") as bar, tuned(encoder.device):
        for raw in prefetched(lambda number: batches.gather(number, schedule.batch_size), range(steps)):
            seed_torch(int(raw.rng.integers(2**62)), encoder.device)
            views = (batches.finish(raw, encoder.device).images.permute(0, 2, 3, 1) / batches.per_white).cpu().numpy()
            features = replace(
                encoder.scorer, views=batches.views.model_copy(update={"grid": 1, "flip": False})
            ).outputs(views)
            tables.append(np.column_stack([raw.rows, raw.simulated, features]).astype(np.float32))
            bar.update()
    return np.concatenate(tables)
