"""Clips as samples. A clip is stored as evenly spaced frames, each a row that names the clip, and scored as one."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Flags, evenly_spaced
from pad_ensemble.core.progress import progress_bar
from pad_ensemble.core.threads import prefetched
from pad_ensemble.data.manifest import MODALITY_COLUMNS, column
from pad_ensemble.imaging.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from pad_ensemble.imaging.videos import spaced_frames

CLIP_PATH = rf"(?i)(?:/|{'|'.join(map(re.escape, sorted(VIDEO_SUFFIXES)))})$"


def with_clips_as_frames(samples: pd.DataFrame, frames_each: int) -> pd.DataFrame:
    """A sample is a clip if it names no frame, and its path is that of a video or of a folder of frames."""
    is_clip = (samples["path"].str.contains(CLIP_PATH) & (column(samples, "frame") == "")).to_numpy(dtype=bool)
    if not is_clip.any():
        return samples
    chosen: list[list[str]] = []
    with progress_bar("clips", int(is_clip.sum()), "clip") as bar:
        for frames in prefetched(partial(_frames_of, wanted=frames_each), samples["path"][is_clip].tolist()):
            chosen.append(frames)
            bar.update()
    counts = np.ones(len(samples), dtype=np.int64)
    counts[is_clip] = list(map(len, chosen))
    rows, of_clip = samples.iloc[np.arange(len(samples)).repeat(counts)].reset_index(drop=True), is_clip.repeat(counts)
    frame, in_folder = column(rows, "frame").copy(), rows["path"].str.endswith("/")
    frame[of_clip] = [name for frames in chosen for name in frames]
    files = {
        name: rows[name].mask(in_folder & (rows[name] != ""), rows[name].str.removesuffix("/") + "/" + frame)
        for name in MODALITY_COLUMNS.values()
        if name in rows
    }
    return rows.assign(
        **files,
        frame=frame.mask(in_folder, ""),
        clip=rows["id"].where(of_clip, ""),
        id=rows["id"].mask(of_clip, rows["id"] + "@" + frame),
    )


def _frames_of(path: str, wanted: int) -> list[str]:
    """Their numbers in a video, or their names in a folder. An empty folder has one, which cannot be read."""
    if not path.endswith("/"):
        return list(map(str, spaced_frames(path, wanted)))
    names = [
        file.name for file in Path(path).iterdir() if file.suffix.lower() in IMAGE_SUFFIXES and file.name[0] != "."
    ]
    names.sort(key=lambda name: (len(name), name))  # So that 10.jpg follows 9.jpg.
    return [names[place] for place in evenly_spaced(len(names), wanted)] or [""]


def sample_ids(rows: pd.DataFrame) -> pd.Series:
    """The id of the sample that each row belongs to."""
    return rows["id"].mask(rows["clip"] != "", rows["clip"]) if "clip" in rows else rows["id"]


def frames_to_spare(rows: pd.DataFrame, is_bad: Flags) -> Flags:
    """The bad frames whose clip has a good one, and so can do without them."""
    clips = column(rows, "clip")
    return is_bad & ((clips != "") & clips.isin(clips[~is_bad])).to_numpy(dtype=bool)
