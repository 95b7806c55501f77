"""HiFiMask 2021: `train_label.txt`, `val.txt` and `test.txt`. 1 means live."""

import re
from dataclasses import replace
from pathlib import Path

from pad_ensemble.data.manifest import Manifest, ReadOptions
from pad_ensemble.data.readers._contests import read_contest
from pad_ensemble.data.readers._downloads import chosen_protocol, find_lists
from pad_ensemble.data.tables import first_line

NAMES = {"train": ["train_label.txt"], "val": ["val.txt", "val_label.txt"], "test": ["test.txt", "test_label.txt"]}
# UniAttackData has a list of the same name in which 0 means live, so the lines must show which this is.
TRAIN_LINE = re.compile(r"train[/\\]\d+(_\d+){5}[/\\]")


def recognises(source: Path) -> bool:
    return any(TRAIN_LINE.match(first_line(file)[1]) for file in find_lists(source, r"train_label\.txt"))


def read(source: Path, options: ReadOptions) -> Manifest:
    chosen_protocol(options, [], "HiFiMask")
    manifest = read_contest(find_lists(source, r"(train|val|test)(_label)?\.txt"), NAMES, "1", options)
    # Submissions name an image of val or test without its folder.
    ids = manifest.samples["id"].str.replace(r"^(val|test)[/\\]([^/\\]+)$", r"\2", regex=True)
    return replace(manifest, samples=manifest.samples.assign(id=ids))
