"""Roboflow's export for classification: each split's folder has `_classes.csv`, with a column of 0 and 1 a class."""

from pathlib import Path

import pandas as pd

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.data.labels import read_labels
from pad_ensemble.data.locating import nearby_folders
from pad_ensemble.data.manifest import Manifest, ReadOptions, resolved_paths
from pad_ensemble.data.readers._downloads import coded_labels
from pad_ensemble.data.tables import read_table
from pad_ensemble.data.words import split_named_in

LIST = "_classes.csv"


def recognises(source: Path) -> bool:
    return bool(_lists(source))


def read(source: Path, options: ReadOptions) -> Manifest:
    samples = pd.concat([_samples(file, options) for file in _lists(source)], ignore_index=True)
    return Manifest(samples.fillna(""))


def _lists(source: Path) -> list[Path]:
    files = [source, *(folder / LIST for folder in nearby_folders(source))]
    return [file for file in files if file.name == LIST and file.is_file()]


def _samples(file: Path, options: ReadOptions) -> pd.DataFrame:
    table = read_table(file, ["filename"])
    if table is None or "filename" not in table:
        raise PadError(f"{file} should start with a header such as filename,live,spoof.")
    ids, columns = table["filename"], table.drop(columns=["filename", "unlabeled"], errors="ignore")
    samples = pd.DataFrame({"id": ids, "path": resolved_paths(ids, options.root or file.parent)})
    samples["split"] = split_named_in(file.absolute().parent.name) or "train"
    if not options.labelled:
        return samples
    is_of = columns.apply(lambda cells: coded_labels(cells, {"0": "no", "1": "yes"}, file) == "yes")
    if len(several := ids[is_of.sum(axis=1) > 1]):
        raise PadError(f"{file} puts these in more than one class: {first_few(several)}. Give each image one.")
    classes = is_of.idxmax(axis=1).where(is_of.any(axis=1), "").astype(str)
    return samples.assign(**read_labels(classes, file, options.live_label))
