"""An ensemble ready to run, whether its members come from a workspace or from a bundle."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pad_ensemble.core.arrays import Codes, Flags, Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.wording import worded
from pad_ensemble.fusion import FittedFusion
from pad_ensemble.inference.cascade import Cascade
from pad_ensemble.inference.facts import MemberFacts, limits_for
from pad_ensemble.inference.inputs import Needs
from pad_ensemble.inference.operating_point import OperatingPoint
from pad_ensemble.inference.quality import Limits
from pad_ensemble.inference.scoring import FaceSource, Scorer, score_rows
from pad_ensemble.metrics import probability


@dataclass(frozen=True)
class Ensemble:
    """Members, scorers and the columns of `val` follow the fusion's order. Thresholds and exits come from `val`."""

    fusion: FittedFusion
    members: Sequence[MemberFacts]
    scorers: Sequence[Scorer]
    val: Floats
    val_is_attack: Flags
    # The rows of `val` that they are fitted on, where some count more than once.
    counted: Codes | slice = field(default_factory=lambda: slice(None))

    @cached_property
    def cascade(self) -> Cascade:
        # FLOPs, since timings would make the order, and so the scores, differ from one machine to the next.
        return Cascade.fit(self.fusion, self.val[self.counted], [member.flops for member in self.members])

    @cached_property
    def needs(self) -> Needs:
        bits = {modality: levels.bits for member in self.members for modality, levels in member.levels.items()}
        return Needs(dict(bits), max(member.views.margin for member in self.members))

    @cached_property
    def limits(self) -> Limits:
        return limits_for(self.members)

    def threshold_at(self, point: OperatingPoint) -> float:
        if point.kind != "threshold" and not len(self.val):
            raise PadError(
                f"The ready-made check has no labelled scores on which to find {point}. Find it on your own images "
                f"with {worded('--refit DIR', 'refit(DIR, operating_point=...)')}, or give threshold=VALUE."
            )
        return point.threshold(self.fusion.apply(self.val[self.counted]), self.val_is_attack[self.counted])

    def score(self, source: FaceSource, rows: Codes, stop_around: float | None = None) -> tuple[Floats, Floats]:
        """The fused scores and the members'. Given a threshold, the cascade runs, and skipped members have NaN."""
        if stop_around is not None:
            return self.cascade.run(
                lambda column, some: self._run([column], source, rows[some])[:, 0], len(rows), stop_around
            )
        scores = self._run(range(len(self.members)), source, rows)
        return self.fusion.apply(scores), scores

    def _run(self, columns: Sequence[int], source: FaceSource, rows: Codes) -> Floats:
        names = [self.members[column].name for column in columns]
        logits = score_rows([self.scorers[column] for column in columns], source, rows, first_few(names, 2))
        if broken := [name for name, each in zip(names, logits.T, strict=True) if not np.isfinite(each).all()]:
            raise PadError(f"The scores of {first_few(broken)} are not all finite. Train again.")
        return probability(logits)
