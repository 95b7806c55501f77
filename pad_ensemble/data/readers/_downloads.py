"""What the readers of known data sets share: finding their way in a download, protocols, labels and sidecars."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pandas as pd

from pad_ensemble.core.errors import PadError, first_few, unknown
from pad_ensemble.core.progress import progress_bar
from pad_ensemble.core.threads import prefetched
from pad_ensemble.core.wording import option
from pad_ensemble.data.locating import LEVELS, MOST_ENTRIES, nearby_folders, subfolders
from pad_ensemble.data.manifest import ReadOptions
from pad_ensemble.data.words import PUBLIC_VAL

SIDECAR_BYTES = 512
# Reading sidecars is mostly waiting for the disk, so more threads than cores pay off.
SIDECAR_READERS, SIDECARS_PER_TASK = 16, 500


def find_root(source: Path, is_root: Callable[[Path], bool]) -> Path | None:
    """`source`, or the data set's folder within it: unpacking an archive often wraps that in further folders."""
    for _ in range(LEVELS + 1 if source.is_dir() else 0):
        if is_root(source):
            return source
        if len(inner := subfolders(source)) != 1:
            break
        source = inner[0]
    return None


def find_lists(source: Path, pattern: str) -> list[Path]:
    """The files of a download that match, nearest first. A folder full of samples is not searched to its end."""
    matches = re.compile(pattern, re.IGNORECASE).fullmatch
    found: list[Path] = []
    for folder in nearby_folders(source):
        with suppress(PermissionError), os.scandir(folder) as entries:
            found += sorted(Path(entry) for entry in islice(entries, MOST_ENTRIES) if matches(entry.name))
    return found


def protocol_name(spelling: str) -> str:
    """`Protocol_3_1`, `p3.1` and `3@1` are all `3-1`."""
    name = re.sub(r"[_ ./@]", "-", spelling.casefold())
    return re.sub(r"^p(rotocol)?-?|test-on-|-quality-device$|-test$", "", name)


def chosen_protocol(options: ReadOptions, choices: Collection[str], data_set: str) -> str:
    """The protocol asked for, or else the first."""
    if options.protocol is None:
        return next(iter(choices), "")
    if not choices:
        raise PadError(f"{data_set} has no protocols. Leave out {option('protocol')}.")
    if (name := protocol_name(options.protocol)) not in choices:
        raise unknown(f"{data_set} protocol", options.protocol, choices)
    return name


def coded_labels(codes: pd.Series, meanings: Mapping[str, str], file: Path) -> pd.Series:
    labels = codes.map(meanings)
    if len(strange := codes[labels.isna()]):
        raise PadError(
            f"{file}, line {strange.index[0]}: the label should be one of {', '.join(meanings)}, not "
            f"{first_few(map(repr, strange.unique()))}. Fix the line, or download the file again."
        )
    return labels


def with_public_val(samples: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The samples with an unlabelled val renamed, and a note if there is one."""
    in_val = samples["split"] == "val"
    if not in_val.any() or (samples["label"][in_val] != "").any():
        return samples, []
    note = f"The organisers' val has no labels here, so it is named {PUBLIC_VAL}. Submit it under that name."
    return samples.assign(split=samples["split"].mask(in_val, PUBLIC_VAL)), [note]


def sidecar_numbers(image: str, ending: str) -> list[int]:
    """The numbers in the small text file beside an image, truncated; none if it is missing or damaged."""
    try:
        # Python's file objects cost more than the reading does, and there are half a million of these.
        descriptor = os.open(image.rpartition(".")[0] + ending, os.O_RDONLY)
        try:
            return [int(float(word)) for word in os.read(descriptor, SIDECAR_BYTES).split()]
        finally:
            os.close(descriptor)
    except OSError, ValueError, OverflowError:
        return []


def sidecar_boxes(images: pd.Series, box_of: Callable[[str], str]) -> tuple[list[str], list[str]]:
    """A box cell for each image, and a note if there is no box at all. `prepare` names single images without one."""
    paths, boxes = images.tolist(), []
    tasks = (paths[start : start + SIDECARS_PER_TASK] for start in range(0, len(paths), SIDECARS_PER_TASK))
    with progress_bar("boxes", len(paths), "file") as bar:
        for found in prefetched(lambda task: list(map(box_of, task)), tasks, SIDECAR_READERS):
            boxes += found
            bar.update(len(found))
    return boxes, [] if any(boxes) else ["No box file was found beside the images, so they are taken whole."]
