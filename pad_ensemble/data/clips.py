"""Clips as samples. A clip is stored as evenly spaced frames, each a row that names the clip, and scored as one."""

import re
from functools import partial

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Flags
from pad_ensemble.core.progress import progress_bar
from pad_ensemble.core.threads import prefetched
from pad_ensemble.data.manifest import column
from pad_ensemble.imaging.folders import VIDEO_SUFFIXES
from pad_ensemble.imaging.videos import spaced_frames

CLIP_PATH = rf"(?i)(?:{'|'.join(map(re.escape, sorted(VIDEO_SUFFIXES)))})$"


def with_clips_as_frames(samples: pd.DataFrame, frames_each: int) -> pd.DataFrame:
    """A sample is a clip if its file is a video and it names no frame."""
    is_clip = (samples["path"].str.contains(CLIP_PATH) & (column(samples, "frame") == "")).to_numpy(dtype=bool)
    if not is_clip.any():
        return samples
    numbers: list[list[int]] = []
    with progress_bar("clips", int(is_clip.sum()), "clip") as bar:
        for frames in prefetched(partial(spaced_frames, wanted=frames_each), samples["path"][is_clip].tolist()):
            numbers.append(frames)
            bar.update()
    counts = np.ones(len(samples), dtype=np.int64)
    counts[is_clip] = list(map(len, numbers))
    rows, of_clip = (
        samples.iloc[np.repeat(np.arange(len(samples)), counts)].reset_index(drop=True),
        is_clip.repeat(counts),
    )
    rows = rows.assign(frame=column(rows, "frame"), clip=rows["id"].where(of_clip, ""))
    rows.loc[of_clip, "frame"] = [str(number) for frames in numbers for number in frames]
    return rows.assign(id=rows["id"].mask(of_clip, rows["id"] + "@" + rows["frame"]))


def sample_ids(rows: pd.DataFrame) -> pd.Series:
    """The id of the sample that each row belongs to."""
    return rows["id"].mask(rows["clip"] != "", rows["clip"]) if "clip" in rows else rows["id"]


def frames_to_spare(rows: pd.DataFrame, is_bad: Flags) -> Flags:
    """The bad frames whose clip has a good one, and so can do without them."""
    clips = column(rows, "clip")
    return is_bad & ((clips != "") & clips.isin(clips[~is_bad])).to_numpy(dtype=bool)
