"""WFAS 2023: folders train, dev and test, with a box and five landmarks beside each image. 1 means live."""

import os
from pathlib import Path

import pandas as pd

from pad_ensemble.core.errors import PadError
from pad_ensemble.data.ids import forward_slashes
from pad_ensemble.data.manifest import Manifest, ReadOptions, resolved_paths
from pad_ensemble.data.readers._downloads import (
    chosen_protocol,
    coded_labels,
    find_root,
    sidecar_boxes,
    sidecar_numbers,
    subfolders,
    with_public_val,
)
from pad_ensemble.data.tables import read_list
from pad_ensemble.data.words import LABEL_WORDS, split_name
from pad_ensemble.imaging.folders import IMAGE_SUFFIXES, image_files
from pad_ensemble.metrics import Metric

METRIC = Metric(name="acer")
SIDECAR_NUMBERS = 14
# A few images lack a sidecar, so recognition looks at several.
IMAGES_PROBED = 5


def recognises(source: Path) -> bool:
    return bool(find_root(source, _is_root))


def read(source: Path, options: ReadOptions) -> Manifest:
    chosen_protocol(options, [], "WFAS")
    root = find_root(source, _is_root) or source
    parts = [_split(folder).assign(split=name) for name, folder in _split_folders(root).items()]
    samples, notes = with_public_val(pd.concat(parts, ignore_index=True))
    samples["box"], box_notes = sidecar_boxes(samples["path"], _box)
    return Manifest(samples, METRIC, notes=notes + box_notes)


def _split_folders(root: Path) -> dict[str, Path]:
    folders = {split_name(folder.name): folder for folder in subfolders(root)}
    return {name: folders[name] for name in ("train", "val", "test") if name in folders}


def _is_root(folder: Path) -> bool:
    train = _split_folders(folder).get("train")
    for parent, _, names in os.walk(train) if train else ():
        images = [name for name in names if not name.startswith(".") and Path(name).suffix.lower() in IMAGE_SUFFIXES]
        if images:
            sidecars = (sidecar_numbers(f"{parent}/{name}", ".txt") for name in images[:IMAGES_PROBED])
            return SIDECAR_NUMBERS in map(len, sidecars)
    return False


def _split(folder: Path) -> pd.DataFrame:
    """From the split's list (`dev_label.txt` before `dev.txt`) if there is one, or else from its folder."""
    word, lists = folder.name.casefold(), {file.name.casefold(): file for file in folder.parent.glob("*.txt")}
    file = lists.get(f"{word}_label.txt") or lists.get(f"{word}.txt")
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
    # Lists write `dev/` whatever the letter case of the folder.
    within = forward_slashes(ids).str.replace(rf"(?i)^{word}/", "", regex=True)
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
