"""A probe's frozen network, whose features are worked out once for each split."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from pad_ensemble.core.arrays import Codes
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.progress import log
from pad_ensemble.imaging.views import SCORING_VERSION
from pad_ensemble.inference.facts import MemberFacts
from pad_ensemble.inference.scoring import Scorer, outputs_of
from pad_ensemble.nn.classifier import Classifier, ReadOut
from pad_ensemble.recipes.member import MemberRecipe
from pad_ensemble.training.classifiers import scorer_of
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Split


class Encoder:
    """`build` is called only if some features are not at hand."""

    def __init__(
        self,
        workspace: Workspace,
        recipe: MemberRecipe,
        facts: MemberFacts,
        weights: str,
        build: Callable[[], Classifier],
        device: torch.device,
    ) -> None:
        self.splits, self.facts, self.build, self.device = workspace.splits, facts, build, device
        network = recipe.network.model_dump(exclude={"weights"})
        # The same for probes that differ only in their heads, which so share their features.
        self.key = fingerprint(weights, network, facts.model_dump(include={"views", "levels"}), SCORING_VERSION)

    @cached_property
    def scorer(self) -> Scorer:
        return scorer_of(ReadOut(self.build()), self.facts.views, self.device)

    def features(self, split: Split) -> NDArray[np.float32]:
        """One row for each of the split's. An unreadable image has NaN."""

        def work_out(rows: Codes) -> NDArray[np.float32]:
            log.info(f"{self.facts.name}: working out the features of {len(rows):,} images of {split.name}")
            store = self.splits.store_reaching(split, self.facts.views.margin, keep=False)
            return np.concatenate(
                [each.astype(np.float32) for (each,) in outputs_of([self.scorer], store, rows, split.name)]
            )

        return self.splits.of_each_row(split, f"features-{self.key}", work_out)
