"""CASIA-SURF: colour, depth and IR. In the lists of the 2019 challenge 1 means live; in the re-release 0 does."""

from pathlib import Path

import pandas as pd

from pad_ensemble.core.errors import PadError
from pad_ensemble.data.ids import forward_slashes, other_modality
from pad_ensemble.data.locating import start_of
from pad_ensemble.data.manifest import Manifest, ReadOptions, resolved_paths
from pad_ensemble.data.readers._downloads import chosen_protocol, coded_labels, find_lists, with_public_val
from pad_ensemble.data.tables import first_line, read_list
from pad_ensemble.metrics import Metric

METRIC = Metric(name="tpr", fpr=0.0001, positive="live")
# For each split, the lists in order of preference: a private list is the public one with labels.
LISTS = {
    "train": ("train_list.txt", "CASIA_SURF@p1_image_train.txt"),
    "val": ("val_private_list.txt", "val_public_list.txt", "CASIA_SURF@p1_image_dev.txt"),
    "test": ("test_private_list.txt", "test_public_list.txt", "CASIA_SURF@p1_image_test.txt"),
}
CLIP = r"^(?P<video>.*_part/(?P<subject>[^/]+)/(?P<clip>[^/]+)\.rssdk)/"


def recognises(source: Path) -> bool:
    return _is_list(source) or bool(_lists(source))


def read(source: Path, options: ReadOptions) -> Manifest:
    chosen_protocol(options, ["1"], "CASIA-SURF")
    if source.is_file():
        return Manifest(_samples(source, options), METRIC, cropped=True)
    parts = [_samples(file, options).assign(split=split) for split, file in _lists(source).items()]
    samples, notes = with_public_val(pd.concat(parts))
    return Manifest(samples.reset_index(drop=True), METRIC, notes=notes, cropped=True)


def _is_re_release(file: Path) -> bool:
    return file.match("CASIA_SURF@*_image_*.txt")


def _is_list(file: Path) -> bool:
    if file.suffix.lower() != ".txt" or not file.is_file():
        return False
    cells = first_line(file)[1].split()
    return _is_re_release(file) or (len(cells) in (3, 4) and "color" in cells[0] and "depth" in cells[1])


def _lists(root: Path) -> dict[str, Path]:
    """The lists may lie some folders down, as in `phase1/valid` or `protocol`."""
    files = list(filter(_is_list, find_lists(root, "|".join(name for names in LISTS.values() for name in names))))
    found = {split: [file for name in names for file in files if file.name == name] for split, names in LISTS.items()}
    return {split: files[0] for split, files in found.items() if files}


def _samples(file: Path, options: ReadOptions) -> pd.DataFrame:
    lines = read_list(file)
    colour = lines[0]
    if _is_re_release(file):
        modalities = {modality: other_modality(colour, modality) for modality in ("depth", "ir")}
        codes, meanings = lines.get(1), {"0": "live", "1": "attack"}
    else:
        modalities, codes, meanings = {"depth": lines[1], "ir": lines[2]}, lines.get(3), {"1": "live", "0": "attack"}
    if len(short := colour[modalities["ir"] == ""]):
        raise PadError(f"{file}, line {short.index[0]} should name a colour, a depth and an IR image. Fix the line.")
    root, clips = start_of(colour, file, options.root), forward_slashes(colour).str.extract(CLIP).fillna("")
    return pd.DataFrame(
        {
            "id": colour,
            **{name: resolved_paths(paths, root) for name, paths in {"path": colour, **modalities}.items()},
            "label": "" if codes is None else coded_labels(codes, meanings, file),
            "subject": clips["subject"],
            "video": clips["video"],
            "attack_type": clips["clip"].replace("real", ""),
        }
    )
