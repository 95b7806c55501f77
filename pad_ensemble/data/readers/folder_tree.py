"""A tree of images or clips in which folder names give the label and the split, such as `train/live/anna/001.jpg`."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.wording import option
from pad_ensemble.data.labels import LiveLabel, code_of
from pad_ensemble.data.manifest import Manifest, ReadOptions, resolved_paths
from pad_ensemble.data.words import LABEL_WORDS, SPLIT_WORDS, class_named_in, split_name, split_named_in
from pad_ensemble.imaging.folders import image_files

# Python's stand-ins for the bytes of a file name that it cannot decode.
SURROGATES = re.compile("[\udc80-\udcff]")
# Folders that say what kind of file they hold, and nothing of the samples.
CONTAINERS = {"images", "imgs", "videos", "frames", "data", "color", "rgb"}
# More folders than these side by side are people, not classes.
MOST_CLASSES = 20


def recognises(source: Path) -> bool:
    return source.is_dir()


def read(source: Path, options: ReadOptions) -> Manifest:
    files = [file.relative_to(source) for file in image_files(source, clips=True)]
    if not files:
        raise PadError(f"There are no images or videos under {source}.")
    if garbled := [ascii(str(file)) for file in files if SURROGATES.search(str(file))]:
        raise PadError(f"These names under {source} are not UTF-8: {first_few(garbled)}. Rename them.")
    tree = _Tree({file.parent for file in files}, options.live_label, source)
    described = {folder: tree.describe(folder) for folder in tree.leaves}
    samples = pd.DataFrame([described[file.parent] for file in files], dtype=str)
    samples["id"] = [file.as_posix() for file in files]
    samples["path"] = resolved_paths(samples["id"], source)

    outside = samples["split"] == ""
    if outside.any() and not outside.all():
        raise PadError(
            f"{source} has split folders, but these images are in none: {first_few(samples['id'][outside])}. "
            "Move them under train, val or test."
        )
    notes = tree.notes()
    # Subfolders may as well be kinds of attack. They are people only if the same name occurs in both classes.
    for names in [samples.pop(depth) for depth in ("outer", "inner")]:
        live, attack = (set(names[samples["label"] == label]) - {""} for label in ("live", "attack"))
        if live & attack and "subject" not in samples:
            samples["subject"] = names
            notes.append(f"Folder names are taken as subjects: {first_few(sorted(live | attack))}.")
    how_to_label = (
        f"If the classes are folders of other names, name the live one with {option('live-label')}. If a table has the "
        "labels, prepare that table."
    )
    return Manifest(samples, notes=notes, how_to_label=how_to_label)


class _Tree:
    """What each folder stands for. `leaves` are those that hold samples."""

    def __init__(self, leaves: Collection[Path], live_label: LiveLabel | None, source: Path) -> None:
        self.leaves, self.live_label, self.source = sorted(leaves), live_label, source
        self.folders = sorted({folder for leaf in leaves for folder in (leaf, *leaf.parents)} - {Path()})
        self.splits = self._split_folders()
        # A folder that holds every sample may be named `spoof` for the subject, and yet have both classes within.
        inner = [each for each in self.folders if not all(leaf.is_relative_to(each) for leaf in self.leaves)]
        self.classes = self._class_folders(inner)
        if len(set(self.classes.values())) < 2:
            self.classes = self._class_folders(self.folders)
        # What every sample lies in, above its class, only wraps the tree.
        above_classes = [
            {each.name for each in leaf.parents if self.classes.keys().isdisjoint([each, *each.parents])}
            for leaf in leaves
        ]
        self.wrappers = set.intersection(*above_classes)

    def describe(self, leaf: Path) -> dict[str, str]:
        labels, splits, others = {}, [], []
        for folder in reversed([leaf, *leaf.parents][:-1]):
            split = self.splits.get(folder)
            splits += [split] if split else []
            if folder in self.classes:
                labels[self.classes[folder]] = folder.name
            elif not (split or folder.name in self.wrappers or folder.name.casefold() in CONTAINERS):
                others.append(folder.name)
        if len(labels) > 1:
            raise PadError(f"{leaf} lies under both a live and an attack folder. Rename one of them.")
        return {
            "label": next(iter(labels), ""),
            "split": splits[0] if splits else "",
            "outer": others[0] if others else "",
            "inner": others[-1] if others else "",
        }

    def notes(self) -> list[str]:
        names = {folder.name: label for folder, label in self.classes.items()}
        told = [f"{name} is {label}" for name, label in names.items() if name.casefold() not in LABEL_WORDS]
        notes = [f"Of the folders of {self.source}, {first_few(told, 10)}."] if told else []
        if self.live_label is not None and not self._named_live(self.classes):
            notes.append(f"No class folder is named {self.live_label}, so {option('live-label')} is not used.")
        return notes

    def _split_folders(self) -> dict[Path, str]:
        """Folders such as `SET_training` and `SET_evaluation`, with their splits."""
        splits = self._side_by_side(self.folders, split_named_in)
        tests = [folder for folder, split in splits.items() if split == "test" and not class_named_in(folder.name)]
        # Several test folders, such as `public_test` and `private_test`, stay apart unless they are the two classes.
        apart = [folder for folder in tests if sum(other.parent == folder.parent for other in tests) > 1]
        plain = {each: split for each in self.folders if (split := SPLIT_WORDS.get(each.name.casefold()))}
        splits = plain | splits | {folder: split_name(folder.name) for folder in apart}
        # `train.zip` may unpack to `train/train` beside `train/test`. The outer folder then only wraps them.
        within: dict[Path, set[str]] = defaultdict(set)
        for leaf in self.leaves:
            innermost_first = [each for each in (leaf, *leaf.parents) if each in splits]
            for place, folder in enumerate(innermost_first):
                within[folder].update([splits[each] for each in innermost_first[:place]] or [""])
        return {each: split for each, split in splits.items() if "" in within[each] or len(within[each]) < 2}

    def _class_folders(self, folders: Collection[Path]) -> dict[Path, str]:
        classes = {each: label for each in folders if (label := LABEL_WORDS.get(each.name.casefold()))}
        # Below a class, a name such as `print` or `client_7` is not another one.
        unclassed = [each for each in folders if classes.keys().isdisjoint(each.parents)]
        classes |= self._side_by_side(unclassed, class_named_in)
        return self._beside_the_live_label(unclassed, classes) | classes

    def _named_live(self, folders: Collection[Path]) -> list[Path]:
        """Those that the live label names: as it is spelt, or else as `01` and `True` are 1."""
        if self.live_label is None:
            return []
        spelt = [each for each in folders if each.name.casefold() == str(self.live_label).casefold()]
        return spelt or [each for each in folders if code_of(each.name) == code_of(self.live_label)]

    def _beside_the_live_label(self, folders: Collection[Path], by_words: Collection[Path]) -> dict[Path, str]:
        """The folders that it names, and as attacks those beside them. One that is never beside them is no class."""
        named = self._named_live(folders)
        names_by_depth: dict[int, set[str]] = {len(each.parts): set() for each in named}
        for each in folders:
            names_by_depth.get(len(each.parts), set()).add(each.name)
        depths = [depth for depth, names in names_by_depth.items() if len(names) <= MOST_CLASSES]
        # Where words name the classes already, a numbered folder is somebody's.
        if by_words and not any(each in by_words for each in named):
            return {}
        if len(depths) > 1:
            raise PadError(
                f"Folders named {self.live_label} lie at several depths of {self.source}, so the classes cannot be "
                "told from people. Name the classes live and attack."
            )
        level, parents = [each for each in folders if len(each.parts) in depths], {each.parent for each in named}
        classes = {each.name for each in level if each.parent in parents}
        return {each: "live" if each in named else "attack" for each in level if each.name in classes}

    @staticmethod
    def _side_by_side(folders: Collection[Path], meaning_of: Callable[[str], str]) -> dict[Path, str]:
        """One folder with a telling word may be a person's name, so it takes two of different meanings."""
        siblings: dict[Path, dict[Path, str]] = defaultdict(dict)
        for folder in folders:
            if meaning := meaning_of(folder.name):
                siblings[folder.parent][folder] = meaning
        telling = (each for each in siblings.values() if len(set(each.values())) > 1)
        return {folder: meaning for each in telling for folder, meaning in each.items()}
