"""UniAttackData 2024: a folder of lists for each of the protocols `p1`, `p2.1` and `p2.2`. 0 means live."""

from dataclasses import replace
from pathlib import Path

from pad_ensemble.data.manifest import Manifest, ReadOptions
from pad_ensemble.data.readers._contests import note_on_protocols, read_contest
from pad_ensemble.data.readers._downloads import chosen_protocol, find_lists, protocol_name

FOLDERS = ("p1", "p2.1", "p2.2")
NAMES = {"train": ["train_label.txt"], "val": ["dev.txt", "dev_label.txt"], "test": ["test.txt", "test_label.txt"]}


def recognises(source: Path) -> bool:
    names = {file.name for file in _lists(source)}
    return "train_label.txt" in names and not names.isdisjoint(NAMES["val"])


def read(source: Path, options: ReadOptions) -> Manifest:
    files = _lists(source)
    protocols = sorted({_protocol_of(file) for file in files})
    protocol = chosen_protocol(options, protocols, "UniAttackData")
    manifest = read_contest([file for file in files if _protocol_of(file) == protocol], NAMES, "0", options)
    return replace(manifest, notes=note_on_protocols(options, protocol, protocols) + manifest.notes)


def _lists(source: Path) -> list[Path]:
    files = find_lists(source.absolute(), r"(train|dev|test)(_label)?\.txt")
    return [file for file in files if file.parent.name in FOLDERS]


def _protocol_of(file: Path) -> str:
    return protocol_name(file.parent.name)
