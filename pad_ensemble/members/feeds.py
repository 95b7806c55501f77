"""What one run of a plan learns from, checked against its recipe."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from pad_ensemble.core.errors import PadError, refuse_for
from pad_ensemble.core.files import write_bytes
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.imaging.views import SCORING_VERSION
from pad_ensemble.inference.facts import MemberFacts
from pad_ensemble.members.needs import why_lacking, why_too_tight, why_unfit
from pad_ensemble.members.runs import Plan
from pad_ensemble.members.starts import require_unseen
from pad_ensemble.nn.classifier import Classifier
from pad_ensemble.training.batches import Batches, map_modalities
from pad_ensemble.training.classifiers import build_classifier, read_weights
from pad_ensemble.training.devices import seed_torch
from pad_ensemble.training.labels import Labels
from pad_ensemble.training.levels import measure_levels
from pad_ensemble.training.sampling import BalancedSampler
from pad_ensemble.workspace.member_folders import MemberFolder
from pad_ensemble.workspace.records import Training


class Feed:
    """The faces and labels of the rows that a run learns from. Without a fold, those of all of `plan.train`."""

    def __init__(self, plan: Plan, fold: int | None) -> None:
        workspace, job, recipe, train = plan.workspace, plan.job, plan.job.recipe, plan.train
        for split in train.splits:
            refuse_for(why_lacking(workspace, job.name, recipe.views.planes, split))
        # With tight crops among train, every face is cut tight, or the context would tell the sources apart.
        is_tight = any(why_too_tight(workspace, job.name, recipe.views, split) for split in train.splits)
        views, rows = recipe.views.model_copy(update={"margin": 0.0}) if is_tight else recipe.views, plan.rows(fold)
        self.recipe, self.store, self._with_margin = recipe, train.store(rows), partial(train.store, rows, views.margin)
        domains = pd.factorize(train.domains, sort=True)[0][train.sample_of_row]
        # From all rows, so that every copy has the same heads.
        self.labels = Labels(train.rows, recipe.network.heads, job.teacher, domains).of_rows(
            slice(None) if rows is None else rows
        )
        if self.labels.is_attack.all() or not self.labels.is_attack.any():
            raise PadError(
                f"Without fold {(fold or 0) + 1}, {job.name} has no faces of some class left to learn from: they all "
                "occur in that fold too. Remove the copies of images."
            )
        self.levels = measure_levels(
            self.store, [*views.planes, *map_modalities(self.labels.available, self.labels)], train.name
        )
        self.facts = MemberFacts(
            name=job.name,
            views=views,
            levels={modality: self.levels[modality] for modality in views.planes},
            on_boxes=any(split.framing == "boxes" for split in train.splits),
        )
        for split in dict.fromkeys([*train.splits, *plan.held_out.splits]):
            refuse_for(why_unfit(workspace, self.facts, split))
        if job.start:
            require_unseen(job.start, plan.held_out)
        self.job, self.seed = job, job.options.seed if fold is None else job.options.seed * len(plan.runs) + fold

    @contextmanager
    def seeded(self) -> Iterator[None]:
        """For drawing first weights, without moving the caller's generator."""
        with torch.random.fork_rng([]):
            seed_torch(self.seed, torch.device("cpu"))
            yield

    def classifier(self, heads: Mapping[str, int]) -> Classifier:
        start = self.job.start
        return build_classifier(
            self.recipe, heads, self.levels, read_weights(start.weights, start.origin) if start else None
        )

    def batches(self, targets: Collection[str]) -> Batches:
        domains = self.labels.domains if self.recipe.schedule.balance == "domain" else None
        sampler = BalancedSampler(self.labels.is_attack, self.seed, domains)
        store = self._with_margin(keep=self.recipe.kind != "probe")
        return Batches(store, self.labels, targets, self.facts.views, self.recipe.augment, self.levels, sampler)

    def stored(self, folder: MemberFolder, weights: bytes, *beneath: str, **measured: Any) -> Training:
        """Stores what was learnt from it, and gives the record. `beneath` are the digests of any further weights."""
        job, facts = self.job, self.facts
        looks = self.recipe.model_dump(include={"network", "views", "score"})
        digest = fingerprint(
            weights, looks, facts.views.margin, [each.model_dump() for each in facts.levels.values()], *beneath
        )
        write_bytes(folder.file("weights", digest), weights)
        folder.save_seen(
            digest, np.concatenate([self.store.digests().ravel(), *([job.start.seen] if job.start else [])])
        )
        return Training(
            fingerprint=digest,
            recipe=self.recipe.model_dump(mode="json"),
            based_on=job.source,
            changes=job.changes(),
            schedule=job.schedule,
            margin=facts.views.margin,
            on_boxes=facts.on_boxes,
            heads=self.labels.heads,
            levels=facts.levels,
            checksum=fingerprint(weights),
            scoring=SCORING_VERSION,
            **measured,
            **job.origins,
        )
