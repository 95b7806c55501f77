"""UniAttackData+ 2025: `Protocol-train.txt` and its like. `0_0_0` is live, and any other code a kind of attack."""

from pathlib import Path

from pad_ensemble.data.manifest import Manifest, ReadOptions
from pad_ensemble.data.readers._contests import read_contest
from pad_ensemble.data.readers._downloads import chosen_protocol, find_lists

LISTS = r"Protocol-(train|val|test)\.txt"


def recognises(source: Path) -> bool:
    return bool(find_lists(source, LISTS))


def read(source: Path, options: ReadOptions) -> Manifest:
    chosen_protocol(options, [], "UniAttackData+")
    names = {split: [f"Protocol-{split}.txt"] for split in ("train", "val", "test")}
    return read_contest(find_lists(source, LISTS), names, "0_0_0", options)
