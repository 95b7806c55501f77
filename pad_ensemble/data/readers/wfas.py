"""WFAS 2023: train, dev and test, with a box and five landmarks beside each image. 1 means live.

As released, each is an archive: `Train/`, `Dev.txt` beside `data/`, and `Test.txt` beside `data/`.
"""

import os
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pad_ensemble.core.errors import PadError
from pad_ensemble.data.ids import forward_slashes
from pad_ensemble.data.locating import MOST_ENTRIES, nearby_folders, subfolders
from pad_ensemble.data.manifest import Manifest, ReadOptions, resolved_paths
from pad_ensemble.data.readers._downloads import (
    chosen_protocol,
    coded_labels,
    sidecar_boxes,
    sidecar_numbers,
    with_public_val,
)
from pad_ensemble.data.tables import read_list
from pad_ensemble.data.words import LABEL_WORDS, SPLIT_WORDS
from pad_ensemble.imaging.folders import IMAGE_SUFFIXES, image_files
from pad_ensemble.metrics import Metric

METRIC = Metric(name="acer")
SIDECAR_NUMBERS = 14
# A few images lack a sidecar, so recognition looks at several.
IMAGES_PROBED = 5


class Part(NamedTuple):
    # What the download calls it: train, dev or test.
    word: str
    images: Path
    list_file: Path | None


def recognises(source: Path) -> bool:
    return any(_has_sidecars(part.images) for part in _parts(source).values())


def read(source: Path, options: ReadOptions) -> Manifest:
    chosen_protocol(options, [], "WFAS")
    parts = [_samples(part).assign(split=name) for name, part in _parts(source).items()]
    samples, notes = with_public_val(pd.concat(parts, ignore_index=True))
    samples["box"], box_notes = sidecar_boxes(samples["path"], _box)
    return Manifest(samples, METRIC, notes=notes + box_notes)


def _parts(source: Path) -> dict[str, Part]:
    """By split, those within `source`, which may be one archive, one folder of images or one list."""
    source, parts = source.absolute(), dict[str, Part]()
    for folder in [*nearby_folders(source), source.parent] if source.exists() else []:
        for part in _parts_in(folder):
            if part.images.is_relative_to(source) or part.list_file == source:
                parts.setdefault(SPLIT_WORDS[part.word], part)
    return {split: parts[split] for split in ("train", "val", "test") if split in parts}


def _parts_in(folder: Path) -> list[Part]:
    inner = (
        {each.name.casefold(): each for each in subfolders(folder, MOST_ENTRIES)} if os.access(folder, os.R_OK) else {}
    )
    if not inner.keys() & {*SPLIT_WORDS, "data"}:
        return []
    lists, parts = {file.name.casefold(): file for file in folder.glob("*.txt")}, []
    for word in SPLIT_WORDS:
        file = lists.get(f"{word}_label.txt") or lists.get(f"{word}.txt")
        if images := inner.get(word) or (file and inner.get("data")):
            parts.append(Part(word, images, file))
    return parts


def _has_sidecars(folder: Path) -> bool:
    for parent, _, names in os.walk(folder):
        images = [
            name for name in names if not name.startswith(".") and name[name.rfind(".") :].lower() in IMAGE_SUFFIXES
        ]
        if images:
            sidecars = (sidecar_numbers(f"{parent}/{name}", ".txt") for name in images[:IMAGES_PROBED])
            return SIDECAR_NUMBERS in map(len, sidecars)
    return False


def _samples(part: Part) -> pd.DataFrame:
    """From its list (`dev_label.txt` before `dev.txt`) if there is one, or else from its folder."""
    word, folder, file = part
    if file:
        lines = read_list(file)
        ids, codes = lines[0], lines.get(1)
    else:
        ids = pd.Series(
            [f"{word}/{image.relative_to(folder).as_posix()}" for image in image_files(folder, [".txt"])], dtype=str
        )
        codes = None
    if ids.empty:
        raise PadError(f"There are no images under {folder}. Unpack them there, or remove the folder.")
    # Submissions write `dev/`, whatever the folder is called, where the released lists hold bare names.
    within = forward_slashes(ids).str.replace(rf"(?i)^({word}|data)/", "", regex=True)
    ids = ids.where(forward_slashes(ids).str.match(rf"(?i){word}/"), f"{word}/" + within)
    # Training images lie in CLASS/SUBJECT or in CLASS/TYPE/SUBJECT.
    where = within.str.extract(r"^(?P<class>[^/]+)/(?P<subject>(?:(?P<type>[^/]+)/)?[^/]+)/[^/]+$").fillna("")
    by_folder = within.str.partition("/")[0].str.casefold().map(LABEL_WORDS).fillna("")
    labels = coded_labels(codes, {"1": "live", "0": "attack"}, file) if file and codes is not None else by_folder
    return pd.DataFrame(
        {
            "id": ids,
            "path": resolved_paths(within, folder),
            "label": labels,
            "subject": (where["class"] + "/" + where["subject"]).replace("/", ""),
            "attack_type": where["type"].where(labels == "attack", ""),
        }
    )


def _box(image: str) -> str:
    numbers = sidecar_numbers(image, ".txt")
    if len(numbers) != SIDECAR_NUMBERS:
        return ""
    left, top, right, bottom = numbers[:4]
    return f"{left} {top} {right - left} {bottom - top}"
