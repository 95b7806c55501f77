"""A tree of images in which folder names give the label and the split, such as `train/live/anna/001.jpg`."""

import re
from pathlib import Path

import pandas as pd

from pad_ensemble.datasets.images import image_files
from pad_ensemble.datasets.manifest import Manifest, ReadOptions, resolved_paths
from pad_ensemble.datasets.words import LABEL_WORDS, SPLIT_WORDS
from pad_ensemble.errors import PadError, first_few

KNOWN_WORDS = LABEL_WORDS | SPLIT_WORDS
# Python's stand-ins for the bytes of a file name that it cannot decode.
SURROGATES = re.compile("[\udc80-\udcff]")


def recognises(source: Path) -> bool:
    return source.is_dir()


def read(source: Path, options: ReadOptions) -> Manifest:
    files = [file.relative_to(source) for file in image_files(source)]
    if not files:
        raise PadError(f"There are no images under {source}.")
    if garbled := [ascii(str(file)) for file in files if SURROGATES.search(str(file))]:
        raise PadError(f"These names under {source} are not UTF-8: {first_few(garbled)}. Rename them.")
    samples = pd.DataFrame([_describe(file) for file in files], dtype=str)
    samples["path"] = resolved_paths(samples["id"], source)

    outside = samples["split"] == ""
    if outside.any() and not outside.all():
        raise PadError(
            f"{source} has split folders, but these images are in none: {first_few(samples['id'][outside])}. "
            "Move them under train, val or test."
        )
    # Subfolders may as well be kinds of attack. They are people only if the same name occurs in both classes.
    folders = {depth: samples.pop(depth) for depth in ("outer", "inner")}
    for names in folders.values():
        live, attack = (set(names[samples["label"] == label]) - {""} for label in ("live", "attack"))
        if live & attack:
            note = f"Folder names are taken as subjects: {first_few(sorted(live | attack))}."
            return Manifest(samples.assign(subject=names), notes=[note])
    return Manifest(samples)


def _describe(file: Path) -> dict[str, str]:
    folders = file.parts[:-1]
    words = [folder.casefold() for folder in folders]
    labels = {LABEL_WORDS[word] for word in words if word in LABEL_WORDS}
    if len(labels) > 1:
        raise PadError(f"{file} lies under both a live and an attack folder. Rename one of them.")
    others = [folder for folder, word in zip(folders, words, strict=True) if word not in KNOWN_WORDS]
    return {
        "id": file.as_posix(),
        "label": labels.pop() if labels else "",
        "split": next((SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS), ""),
        "outer": others[0] if others else "",
        "inner": others[-1] if others else "",
    }
