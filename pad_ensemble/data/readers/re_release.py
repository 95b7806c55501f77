"""The organisers' re-releases of UniAttackData, CeFA, HiFiMask and SuHiFiMask. 0 means live, and all else an attack.

Their lists are `NAME/protocol/NAME@PROTOCOL_{image,video}_{train,dev,test}.txt`. Video lists name folders of frames.
"""

import re
from dataclasses import replace
from pathlib import Path

from pad_ensemble.core.errors import PadError
from pad_ensemble.data.manifest import Manifest, ReadOptions
from pad_ensemble.data.readers._contests import note_on_protocols, read_contest
from pad_ensemble.data.readers._downloads import chosen_protocol, find_lists, protocol_name
from pad_ensemble.data.words import split_name

LIST = re.compile(r"(?P<prefix>(?P<name>.+)@(?P<protocol>.+)_(?P<unit>image|video))_(train|dev|test)\.txt")


def recognises(source: Path) -> bool:
    return bool(find_lists(source, LIST.pattern))


def read(source: Path, options: ReadOptions) -> Manifest:
    files = find_lists(source, LIST.pattern)
    found = [parts for name in sorted(file.name for file in files) if (parts := LIST.fullmatch(name))]
    if len(data_sets := sorted({parts["name"] for parts in found})) > 1:
        raise PadError(f"{source} holds {', '.join(data_sets)}. Give the folder of one.")
    prefixes = {
        protocol_name(parts["protocol"]) + ("-video" if parts["unit"] == "video" else ""): parts["prefix"]
        for parts in found
    }
    prefix = prefixes[protocol := chosen_protocol(options, prefixes, data_sets[0])]
    names = {split_name(word): [f"{prefix}_{word}.txt"] for word in ("train", "dev", "test")}
    manifest = read_contest(files, names, "0", options)
    return replace(manifest, notes=note_on_protocols(options, protocol, prefixes) + manifest.notes)
