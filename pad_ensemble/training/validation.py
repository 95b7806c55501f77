"""Measuring a member on val while it trains, on fewer samples and views than its final scores use."""

import math

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Floats, evenly_spaced
from pad_ensemble.core.roles import VAL
from pad_ensemble.data.groups import group_codes
from pad_ensemble.data.manifest import attack_flags
from pad_ensemble.data.store import Store
from pad_ensemble.imaging.views import Views
from pad_ensemble.inference.scoring import score_rows
from pad_ensemble.metrics import Metric, auc, eer
from pad_ensemble.nn.classifier import Classifier
from pad_ensemble.recipes.member import Schedule
from pad_ensemble.training.classifiers import scorer_of
from pad_ensemble.training.ranks import Ranks

MOST_LEEWAY = 0.01


class Validator:
    def __init__(
        self, store: Store, samples: pd.DataFrame, views: Views, schedule: Schedule, metric: Metric, ranks: Ranks
    ) -> None:
        self.store, self.metric, self.ranks = store, metric, ranks
        is_attack = attack_flags(samples)
        # Evenly spaced within each class, which spreads the samples over the subjects.
        classes = [np.flatnonzero(is_attack == label) for label in (False, True)]
        half = len(store) if len(store) <= schedule.val_samples else schedule.val_samples // 2
        self.rows = np.concatenate([rows[evenly_spaced(len(rows), half)] for rows in classes])
        self.is_attack = is_attack[self.rows]
        self.people = len(np.unique(group_codes(samples)[self.rows]))
        self.views = views.model_copy(update={"grid": min(views.grid, schedule.val_grid), "flip": False})

    def logits(self, member: Classifier) -> Floats:
        scorer = scorer_of(member, self.views, self.ranks.device)
        return self.ranks.shared_out(lambda rows: score_rows([scorer], self.store, rows, VAL), self.rows)[:, 0]

    def figures(self, logits: Floats) -> dict[str, float]:
        measures = {"auc": auc, "eer": eer, "metric": self.metric.value}
        figures = {name: measure(logits, self.is_attack) for name, measure in measures.items()}
        # Frames of one person are all alike, so it is people that make an AUC certain.
        standard_error = math.sqrt(max(figures["auc"] * (1 - figures["auc"]), 0) / self.people)
        return figures | {"leeway": min(standard_error, MOST_LEEWAY)}

    @property
    def view_count(self) -> int:
        return len(self.rows) * self.views.count
