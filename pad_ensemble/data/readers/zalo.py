"""Zalo AI Challenge 2022: `label.csv` beside `videos/`, and test folders of more videos. 1 means live."""

from pathlib import Path

import pandas as pd

from pad_ensemble.data.headers import column_key
from pad_ensemble.data.locating import nearby_folders
from pad_ensemble.data.manifest import Manifest, ReadOptions, resolved_paths
from pad_ensemble.data.readers import image_list
from pad_ensemble.data.readers._downloads import chosen_protocol, find_lists
from pad_ensemble.data.tables import find_header
from pad_ensemble.data.words import split_name, split_named_in
from pad_ensemble.imaging.folders import image_files
from pad_ensemble.metrics import Metric

METRIC = Metric(name="eer")
COLUMNS = ["fname", "liveness_score"]


def recognises(source: Path) -> bool:
    return _labels_file(source) is not None


def read(source: Path, options: ReadOptions) -> Manifest:
    chosen_protocol(options, [], "Zalo's data set")
    train = image_list.read(_labels_file(source) or source, ReadOptions(root=options.root))
    parts = [train.samples.assign(split="train")]
    for folder in (each for each in nearby_folders(source) if each.name == "videos"):
        if tests := [part for part in folder.relative_to(source).parts if split_named_in(part) == "test"]:
            ids = pd.Series(
                [file.relative_to(folder).as_posix() for file in image_files(folder, clips=True)], dtype=str
            )
            parts.append(pd.DataFrame({"id": ids, "path": resolved_paths(ids, folder), "split": split_name(tests[0])}))
    return Manifest(pd.concat(parts, ignore_index=True).fillna(""), METRIC, notes=train.notes)


def _labels_file(source: Path) -> Path | None:
    for file in find_lists(source, r"label\.csv"):
        if (header := find_header(file, COLUMNS)) and list(map(column_key, header.names)) == COLUMNS:
            return file
    return None
