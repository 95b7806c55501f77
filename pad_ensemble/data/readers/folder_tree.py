"""A tree of images or clips in which folder names give the label and the split, such as `train/live/anna/001.jpg`."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.data.manifest import Manifest, ReadOptions, resolved_paths
from pad_ensemble.data.words import LABEL_WORDS, SPLIT_WORDS, split_name
from pad_ensemble.imaging.folders import image_files

FOLDER_SPLIT_WORDS = SPLIT_WORDS | {"development": "val", "evaluation": "test", "eval": "test"}
WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Python's stand-ins for the bytes of a file name that it cannot decode.
SURROGATES = re.compile("[\udc80-\udcff]")


def recognises(source: Path) -> bool:
    return source.is_dir()


def read(source: Path, options: ReadOptions) -> Manifest:
    files = [file.relative_to(source) for file in image_files(source, clips=True)]
    if not files:
        raise PadError(f"There are no images or videos under {source}.")
    if garbled := [ascii(str(file)) for file in files if SURROGATES.search(str(file))]:
        raise PadError(f"These names under {source} are not UTF-8: {first_few(garbled)}. Rename them.")
    split_folders = _split_folders(files)
    samples = pd.DataFrame([_describe(file, split_folders) for file in files], dtype=str)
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


def _split_folders(files: Sequence[Path]) -> dict[Path, str]:
    """Folders such as `SET_training` and `SET_evaluation`, with their splits.

    One alone may be a person's name, so it takes two of different splits side by side.
    """
    siblings: dict[Path, dict[Path, str]] = defaultdict(dict)
    for folder in {folder for parent in {file.parent for file in files} for folder in (parent, *parent.parents)}:
        splits = {FOLDER_SPLIT_WORDS.get(word.casefold()) for word in WORDS.findall(folder.name)} - {None}
        if len(splits) == 1:
            siblings[folder.parent][folder] = str(splits.pop())
    found: dict[Path, str] = {}
    for splits_by_folder in (each for each in siblings.values() if len(set(each.values())) > 1):
        tests = [folder for folder, split in splits_by_folder.items() if split == "test"]
        # Several test folders, such as `public_test` and `private_test`, stay apart unless they are the two classes.
        apart = len(tests) > 1 and not any(word.casefold() in LABEL_WORDS for word in WORDS.findall(tests[0].name))
        found |= splits_by_folder | {folder: split_name(folder.name) for folder in tests if apart}
    return found


def _describe(file: Path, split_folders: Mapping[Path, str]) -> dict[str, str]:
    labels, splits, others = set(), [], []
    for folder in reversed(file.parents[:-1]):
        word = folder.name.casefold()
        if word in LABEL_WORDS:
            labels.add(LABEL_WORDS[word])
        elif split := split_folders.get(folder) or SPLIT_WORDS.get(word):
            splits.append(split)
        else:
            others.append(folder.name)
    if len(labels) > 1:
        raise PadError(f"{file} lies under both a live and an attack folder. Rename one of them.")
    return {
        "id": file.as_posix(),
        "label": labels.pop() if labels else "",
        "split": splits[0] if splits else "",
        "outer": others[0] if others else "",
        "inner": others[-1] if others else "",
    }
