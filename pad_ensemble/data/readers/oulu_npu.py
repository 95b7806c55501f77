"""OULU-NPU: videos named `Phone_Session_User_File.avi`, from which evenly spaced frames are taken. +1 means live."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError
from pad_ensemble.core.progress import progress_bar
from pad_ensemble.core.wording import option
from pad_ensemble.data.manifest import Manifest, ReadOptions
from pad_ensemble.data.readers._downloads import chosen_protocol, coded_labels, find_root
from pad_ensemble.data.tables import read_list
from pad_ensemble.imaging.videos import spaced_frames
from pad_ensemble.metrics import Metric

METRIC = Metric(name="acer", worst_type=True)
PROTOCOLS = ["1", "2", *(f"{number}-{fold}" for number in (3, 4) for fold in range(1, 7))]
SPLITS = {"train": "Train", "val": "Dev", "test": "Test"}
LABELS = {"+1": "live", "1": "live", "-1": "attack", "-2": "attack"}
ATTACK_TYPES = {"2": "print", "3": "print", "4": "replay", "5": "replay"}
VIDEO_NAME = r"^\d_\d_(?P<user>\d+)_(?P<file>\d)$"
# A box from brow to chin, in distances between the eyes.
BOX_WIDTH, BOX_ABOVE_EYES, BOX_HEIGHT = 2.2, 0.9, 2.7


def recognises(source: Path) -> bool:
    return bool(find_root(source, _is_root))


def read(source: Path, options: ReadOptions) -> Manifest:
    protocol = chosen_protocol(options, PROTOCOLS, "OULU-NPU")
    root, (number, _, fold) = find_root(source, _is_root) or source, protocol.partition("-")
    lists, parts = root / "Protocols" / f"Protocol_{number}", []
    for split, word in SPLITS.items():
        videos = _videos(lists / (f"{word}_{fold}.txt" if fold else f"{word}.txt"))
        folder = (options.root or root).resolve() / f"{word}_files"
        frames = []
        with progress_bar(f"{split} videos", len(videos), "video") as bar:
            for video in videos["video"]:
                frames += _frames(folder / f"{video}.avi", options.frames_per_video)
                bar.update()
        parts.append(pd.DataFrame(frames, dtype=str).merge(videos, on="video").assign(split=split))
    samples = pd.concat(parts, ignore_index=True)
    notes = [] if options.protocol else [f"This is protocol 1 of OULU-NPU. Choose another with {option('protocol')}."]
    if (samples["box"] == "").all():
        notes.append("No eye positions were found beside the videos, so frames are taken whole.")
    return Manifest(samples, METRIC, notes=notes)


def _is_root(folder: Path) -> bool:
    return any(folder.glob("Protocols/Protocol_[1-4]/Train*.txt"))


def _videos(file: Path) -> pd.DataFrame:
    lines = read_list(file, ",").reindex(columns=[0, 1], fill_value="")
    parts = lines[1].str.extract(VIDEO_NAME)
    if len(strange := lines[parts["user"].isna()]):
        raise PadError(f"{file}, line {strange.index[0]} should read like '+1,1_1_01_1'. Fix the line.")
    return pd.DataFrame(
        {
            "video": lines[1],
            "label": coded_labels(lines[0], LABELS, file),
            "subject": parts["user"],
            "attack_type": parts["file"].map(ATTACK_TYPES).fillna(""),
        }
    )


def _frames(file: Path, wanted: int) -> list[dict[str, str]]:
    frames = spaced_frames(str(file), wanted)
    eyes, shared = _eyes(file.with_suffix(".txt")), {"video": file.stem, "path": file.as_posix()}
    return [shared | {"id": f"{file.stem}#{frame}", "frame": str(frame), "box": _box(eyes, frame)} for frame in frames]


def _eyes(file: Path) -> Floats:
    """Rows of frame, x, y, x, y. Frames in which no face was found have zeros, and are left out."""
    try:
        rows = np.array(file.read_bytes().replace(b",", b" ").split(), dtype=np.float64).reshape(-1, 5)
    except OSError, ValueError:
        return np.empty((0, 5))
    return rows[np.isfinite(rows).all(axis=1) & rows[:, 1:].any(axis=1)]


def _box(eyes: Floats, frame: int) -> str:
    if not len(eyes):
        return ""
    _, x1, y1, x2, y2 = eyes[np.abs(eyes[:, 0] - frame).argmin()]
    apart = math.hypot(x2 - x1, y2 - y1)
    left, top = (x1 + x2 - BOX_WIDTH * apart) / 2, (y1 + y2) / 2 - BOX_ABOVE_EYES * apart
    return " ".join(str(round(value)) for value in (left, top, BOX_WIDTH * apart, BOX_HEIGHT * apart))
