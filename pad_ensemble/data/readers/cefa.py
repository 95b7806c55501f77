"""CeFA 2020: three protocols, each with frames to train on and folders of frames to score. 1 means live."""

from dataclasses import replace
from pathlib import Path

from pad_ensemble.data.manifest import Manifest, ReadOptions
from pad_ensemble.data.readers._contests import note_on_protocols, read_contest
from pad_ensemble.data.readers._downloads import chosen_protocol, find_lists, protocol_name

LISTS = r"4@\d_(train|dev_res|dev_ref|test_res)\.txt"


def recognises(source: Path) -> bool:
    return bool(find_lists(source, LISTS))


def read(source: Path, options: ReadOptions) -> Manifest:
    files = find_lists(source, LISTS)
    prefixes = {protocol_name(prefix): prefix for prefix in sorted(file.name.partition("_")[0] for file in files)}
    prefix = prefixes[protocol := chosen_protocol(options, prefixes, "CeFA")]
    names = {
        "train": [f"{prefix}_train.txt"],
        "val": [f"{prefix}_dev_res.txt", f"{prefix}_dev_ref.txt"],
        "test": [f"{prefix}_test_res.txt"],
    }
    manifest = read_contest(files, names, "1", options)
    return replace(manifest, notes=note_on_protocols(options, protocol, prefixes) + manifest.notes)
