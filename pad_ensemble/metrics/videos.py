"""From the scores of frames to the scores of clips and videos."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pad_ensemble.core.arrays import Codes, Floats
from pad_ensemble.metrics.logits import logit, probability

Pooling = Literal["mean", "mean-logit", "median", "max"]


def pool_by_clip(scores: Floats, clips: Codes, pooling: Pooling) -> Floats:
    """One score for each of the codes 0, 1, ... NaN counts only where a clip has nothing else."""
    ranked, is_known = scores[np.lexsort([scores, clips])], ~np.isnan(scores)
    frames, known = np.bincount(clips), np.bincount(clips[is_known], minlength=clips.max() + 1).clip(min=1)
    starts = frames.cumsum() - frames
    lowest, highest = ranked[starts], ranked[starts + known - 1]

    def mean(values: Floats) -> Floats:
        return np.bincount(clips[is_known], weights=values, minlength=len(frames)) / known

    ways = {
        "mean": lambda: mean(scores[is_known]),
        "mean-logit": lambda: probability(mean(logit(scores[is_known]))),
        "median": lambda: ranked[starts + (known - 1) // 2] / 2 + ranked[starts + known // 2] / 2,
        "max": lambda: highest,
    }
    # A single frame keeps its score to the last bit.
    return np.where(lowest < highest, ways[pooling](), lowest)


def pool_by_video(scores: ArrayLike, videos: Codes) -> Floats:
    """The mean over each video's frames, in rising order of video code. `scores` is (frames,) or (frames, members)."""
    values = np.asarray(scores, dtype=np.float64)
    _, codes, frames = np.unique(videos, return_inverse=True, return_counts=True)
    return np.apply_along_axis(lambda column: np.bincount(codes, weights=column) / frames, 0, values)
