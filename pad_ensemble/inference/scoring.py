"""The one scoring loop. It reads each face once, however many members look at it, and needs no torch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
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
    # From views of raw pixels to one logit of attack for each, or to a row with one for each head.
    run: Callable[[Pixels], Floats]
    pass_pixels: int = CPU_PASS_PIXELS
    # Copies that share an encoder are the heads of one scorer, so that it runs once for them all.
    heads: int = 1

    @classmethod
    def mean_of(cls, copies: Sequence[Scorer]) -> Scorer:
        """The mean logit of scorers that share their views."""
        if len(copies) == 1:
            return copies[0]
        return replace(copies[0], run=lambda views: np.mean([copy.run(views) for copy in copies], axis=0))

    def each_head(self) -> list[Scorer]:
        def alone(head: int) -> Scorer:
            return replace(self, run=lambda views: self.run(views)[:, head], heads=1)

        return [self] if self.heads == 1 else [alone(head) for head in range(self.heads)]

    @property
    def views_per_pass(self) -> int:
        return max(self.pass_pixels // self.views.size**2, FEWEST_VIEWS_PER_PASS)

    def outputs(self, views: Pixels) -> Floats:
        """A row for each face, the mean over its views, given the views of all faces end to end."""
        passes = np.array_split(views, -(-len(views) // self.views_per_pass))
        outputs = np.concatenate([self.run(some) for some in passes], dtype=np.float64)
        return outputs.reshape(len(views) // self.views.count, self.views.count, -1).mean(axis=1)


def score_rows(scorers: Sequence[Scorer], source: FaceSource, rows: Codes, what: str) -> Floats:
    """Logits of attack: rows x scorers."""
    parts = [
        np.column_stack([each.mean(axis=1) for each in outputs]) for outputs in outputs_of(scorers, source, rows, what)
    ]
    return np.concatenate([np.empty((0, len(scorers))), *parts])


def outputs_of(scorers: Sequence[Scorer], source: FaceSource, rows: Codes, what: str) -> Iterator[list[Floats]]:
    """Each scorer's outputs, for a few of the rows at a time."""
    modalities = list(dict.fromkeys(modality for scorer in scorers for modality in scorer.views.planes))
    at_once = min(4 * min(-(-each.views_per_pass // each.views.count) for each in scorers), MOST_FACES_AT_ONCE)

    def cut(start: int) -> list[Pixels]:
        faces = [source.faces(row, modalities) for row in rows[start : start + at_once].tolist()]
        return [np.concatenate([scoring_views(scorer.views, face) for face in faces]) for scorer in scorers]

    with progress_bar(what, len(rows), "image") as bar:
        for views in prefetched(cut, range(0, len(rows), at_once)):
            outputs = [scorer.outputs(own) for scorer, own in zip(scorers, views, strict=True)]
            bar.update(len(outputs[0]))
            yield outputs


def logits_by_copy(
    copies: Sequence[Scorer], copy_of_rows: Codes | None, store: FaceSource, rows: Codes, what: str
) -> Floats:
    """One member's logits for some rows of a split, each from its own copy or else from the mean of all."""
    if copy_of_rows is None:
        return score_rows([Scorer.mean_of(copies)], store, rows, what)[:, 0]
    logits = np.empty(len(rows))
    for place, copy in enumerate(head for each in copies for head in each.each_head()):
        own = copy_of_rows[rows] == place
        logits[own] = score_rows([copy], store, rows[own], what)[:, 0]
    return logits
