"""From the scores of frames to the scores of videos."""

import numpy as np
from numpy.typing import ArrayLike

from pad_ensemble.core.arrays import Codes, Floats


def pool_by_video(scores: ArrayLike, videos: Codes) -> Floats:
    """The mean over each video's frames, in rising order of video code. `scores` is (frames,) or (frames, members)."""
    values = np.asarray(scores, dtype=np.float64)
    _, codes, frames = np.unique(videos, return_inverse=True, return_counts=True)
    return np.apply_along_axis(lambda column: np.bincount(codes, weights=column) / frames, 0, values)
