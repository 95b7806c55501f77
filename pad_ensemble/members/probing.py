"""Fitting the probes of a plan. The features are worked out once, so each further fold costs only its head."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import save

from pad_ensemble.core.arrays import Codes, Flags, Floats
from pad_ensemble.core.files import write_bytes
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.progress import log, progress_bar
from pad_ensemble.core.threads import prefetched
from pad_ensemble.core.wording import option
from pad_ensemble.data.measuring import measure_ranges
from pad_ensemble.members.encoders import Encoder
from pad_ensemble.members.feeds import Feed
from pad_ensemble.members.jobs import Job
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

NO_AUGMENTATION = Augment(flip=False)


class Examples(NamedTuple):
    """What heads are fitted on: faces as they are, or augmented views of them."""

    rows: Codes
    is_simulated: Flags
    features: NDArray[np.float32]


def frozen_network(feed: Feed) -> Classifier:
    with feed.seeded():
        network = feed.classifier(heads={}).eval()
    output_named(example_outputs(network, feed.recipe), "features")
    return network.eval()


def fit_probes(plan: Plan, device: torch.device) -> list[Trained]:
    """One for each run."""
    started, feed, recipe = time.monotonic(), Feed(plan, None), plan.job.recipe
    _warn_of_idle_settings(plan.job)
    network = frozen_network(feed)
    weights = to_safetensors(network.state_dict())
    checksum = fingerprint(weights)
    write_bytes(plan.folder.file("encoder", checksum), weights)
    encoder = Encoder(plan.workspace, recipe, feed.facts, checksum, lambda: network, device)

    plain = np.concatenate([encoder.features(split) for split in plan.train.splits])
    parts = [Examples(np.arange(len(plain)), np.zeros(len(plain), dtype=bool), plain)]
    if recipe.augment != NO_AUGMENTATION:
        parts += _augmented(feed, encoder)
    (rows, is_simulated, features), labels = map(np.concatenate, zip(*parts, strict=True)), feed.labels
    is_attack, p_attack = labels.is_attack[rows] | is_simulated, np.where(is_simulated, 1, labels.p_attack[rows])
    groups = labels.domains[rows] if recipe.schedule.balance == "domain" else np.zeros_like(rows)

    shared = {
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "flops_per_view": flops_per_view(ReadOut(network), feed.facts.views),
        "seconds": (time.monotonic() - started) / len(plan.runs),
    }
    probes: list[Trained] = []
    measures: dict[bytes, Floats] = {}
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
            quality=measure_ranges(own_feed.store, measures),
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


def _warn_of_idle_settings(job: Job) -> None:
    if not (job.recipe.network.pretrained or job.start):
        log.warning(
            f"{job.name} leaves its network as it is, so from random weights it learns little. "
            "Members such as light32 do without pretrained ones."
        )
    if job.options.epochs and job.recipe.augment == NO_AUGMENTATION:
        log.warning(f"{job.name} is fitted once, in full, so {option('epochs')} changes nothing.")


def _augmented(feed: Feed, encoder: Encoder) -> Iterator[Examples]:
    """The batches of the schedule."""
    name, schedule, batches = feed.facts.name, feed.recipe.schedule, feed.batches(["label"])
    steps = Timetable.of(schedule, len(batches)).steps
    log.info(f"{name}: working out the features of {steps * schedule.batch_size:,} augmented views")
    one_by_one = replace(encoder.scorer, views=batches.views.model_copy(update={"grid": 1, "flip": False}))
    with progress_bar(name, steps, "batch") as bar, tuned(encoder.device):
        for raw in prefetched(lambda number: batches.gather(number, schedule.batch_size), range(steps)):
            seed_torch(int(raw.rng.integers(2**62)), encoder.device)
            views = batches.finish(raw, encoder.device).images.permute(0, 2, 3, 1) / batches.per_white
            yield Examples(raw.rows, raw.simulated, one_by_one.outputs(views.cpu().numpy()).astype(np.float32))
            bar.update()
