"""The one scoring loop. It reads each face once, however many members look at it, and needs no torch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from pad_ensemble.core.arrays import Codes, Floats
from pad_ensemble.core.progress import progress_bar
from pad_ensemble.core.threads import prefetched
from pad_ensemble.imaging.crops import scoring_views
from pad_ensemble.imaging.faces import Face, Pixels
from pad_ensemble.imaging.views import Views

# Pixels per forward pass. On a CPU, small passes keep the activations in cache.
CPU_PASS_PIXELS, GPU_PASS_PIXELS = 1 << 17, 1 << 21
FEWEST_VIEWS_PER_PASS = 8
MOST_FACES_AT_ONCE = 512


class FaceSource(Protocol):
    def faces(self, row: int, modalities: Sequence[str]) -> Mapping[str, Face]: ...


@dataclass(frozen=True)
class Scorer:
    views: Views
    # From views of raw pixels to one logit of attack for each.
    run: Callable[[Pixels], Floats]
    pass_pixels: int = CPU_PASS_PIXELS

    @classmethod
    def mean_of(cls, copies: Sequence["Scorer"]) -> "Scorer":
        """The mean logit of scorers that share their views."""
        if len(copies) == 1:
            return copies[0]
        return replace(copies[0], run=lambda views: np.mean([copy.run(views) for copy in copies], axis=0))

    @property
    def views_per_pass(self) -> int:
        return max(self.pass_pixels // self.views.size**2, FEWEST_VIEWS_PER_PASS)

    def logits(self, views: Pixels) -> Floats:
        """The mean logit of each face, given the views of all faces end to end."""
        passes = np.array_split(views, -(-len(views) // self.views_per_pass))
        logits = np.concatenate([self.run(some) for some in passes], dtype=np.float64)
        return logits.reshape(-1, self.views.count).mean(axis=1)


def score_rows(scorers: Sequence[Scorer], source: FaceSource, rows: Codes, what: str) -> Floats:
    """Logits of attack: rows x scorers."""
    modalities = list(dict.fromkeys(modality for scorer in scorers for modality in scorer.views.planes))
    at_once = min(4 * min(-(-each.views_per_pass // each.views.count) for each in scorers), MOST_FACES_AT_ONCE)

    def cut(start: int) -> tuple[int, list[Pixels]]:
        faces = [source.faces(row, modalities) for row in rows[start : start + at_once].tolist()]
        return start, [np.concatenate([scoring_views(scorer.views, face) for face in faces]) for scorer in scorers]

    logits = np.empty((len(rows), len(scorers)))
    with progress_bar(what, len(rows), "image") as bar:
        for start, views in prefetched(cut, range(0, len(rows), at_once)):
            for place, scorer in enumerate(scorers):
                logits[start : start + at_once, place] = scorer.logits(views[place])
            bar.update(min(at_once, len(rows) - start))
    return logits


def logits_by_copy(
    copies: Sequence[Scorer], copy_of_rows: Codes | None, store: FaceSource, rows: Codes, what: str
) -> Floats:
    """One member's logits for some rows of a split, each from its own copy or else from the mean of all."""
    if copy_of_rows is None:
        return score_rows([Scorer.mean_of(copies)], store, rows, what)[:, 0]
    logits = np.empty(len(rows))
    for place, copy in enumerate(copies):
        own = copy_of_rows[rows] == place
        logits[own] = score_rows([copy], store, rows[own], what)[:, 0]
    return logits
