"""Bringing a workspace of format 1 up to today's. This is the only code that knows that format.

Each step can be repeated, and `dataset.json` and then `workspace.json` are written last. So a migration that is killed
starts again on the next command, and loses nothing. Pixels, weights and scores are never rewritten.
"""

import atexit
import io
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pad_ensemble.core.checksums import arrays_to_bytes, read_arrays
from pad_ensemble.core.errors import DamagedFile, PadError
from pad_ensemble.core.files import locked, write_bytes
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.progress import log
from pad_ensemble.core.roles import FITTING_ROLES, TRAIN, VAL
from pad_ensemble.data.fingerprinting import split_fingerprints
from pad_ensemble.data.measuring import measure_ranges
from pad_ensemble.data.store import FIELDS, INDEX_FILE, REPAIR, WHOLE_IMAGES
from pad_ensemble.workspace.member_folders import MemberFolder, MemberFolders
from pad_ensemble.workspace.records import FORMAT_VERSION, Dataset, Split
from pad_ensemble.workspace.splits import SAMPLES_FILE, Splits, parse_samples

Json = dict[str, Any]
# Nothing has this digest, so what was damaged or out of date before the migration is so after it.
UNKNOWN = "0" * 16
# Recipe keys that format 1 did not have, each with the value that changes nothing.
LATER_KEYS = {
    "augment.degrade_chance": 0,
    "augment.junk_chance": 0,
    "augment.transforms": [],
    "network.even_exposure": False,
    "schedule.balance": "class",
    "kind": "trained",
    "views.scales": [],
    "views.padding": "replicate",
    "views.interpolation": "area",
}


def migrated(root: Path) -> Path:
    """The folder that holds the workspace in today's format: its own, unless that cannot be written to."""
    if not os.access(root, os.W_OK):
        root = _linked_copy(root)
    with locked(root / "locks" / "migration.lock", f"The workspace {root}", wait=True):
        heading = _read(root / "workspace.json")
        if heading["format"] == 1:
            log.info(f"Bringing {root} from format 1 to {FORMAT_VERSION}. Nothing is retrained.")
            old = _read(root / "dataset.json") if (root / "dataset.json").exists() else {"splits": {}}
            if not all("checksum" in split for split in old["splits"].values()):
                _migrate(root, old)
            _write(root / "workspace.json", heading | {"format": FORMAT_VERSION})
    return root


def recipe_in_format_1(recipe: Mapping[str, Any]) -> Json:
    """A built-in recipe as it was then, so that its command goes on with a run of that time."""
    network = recipe["network"] | {"even_exposure": False}
    return {
        **recipe,
        "network": network,
        "augment": recipe["augment"] | {"degrade_chance": 0, "junk_chance": 0},
    }


def adopt_checkpoint(file: Path, settings: Mapping[str, Any], training_data: str) -> None:
    """Gives the name `file` to the checkpoint of an interrupted run of format 1, if it has these settings and data."""
    known_then = {key: value for key, value in settings.items() if key not in LATER_KEYS or value != LATER_KEYS[key]}
    for old in file.parent.glob(f"checkpoint-*.*.{training_data}.safetensors"):
        run, data_then = old.name.removeprefix("checkpoint-").split(".")[:2]
        if run == fingerprint(known_then, data_then):
            with suppress(FileNotFoundError):  # Under torchrun, another process has.
                old.replace(file)


def _migrate(root: Path, old: Json) -> None:
    splits = {name: _split(Splits(root), split) for name, split in old["splits"].items()}
    metric = old["metric"] | {"worst_type": old["layout"] == "oulu-npu"}
    dataset = Dataset.checked(old | {"metric": metric, "splits": splits}, root / "dataset.json")
    fitting = [name for name in FITTING_ROLES if name in splits]
    data_then = fingerprint([(old["splits"][name]["pixels"], old["splits"][name]["targets"]) for name in fitting])
    data_now = {name: splits[name].targets for name in fitting}

    for folder in MemberFolders(root).finished():
        with suppress(DamagedFile):  # It is named when it is next needed.
            member = _read(folder.record_file)
            if "kind" in member:
                continue
            if training := member.pop("training"):
                data = data_now if training.pop("data") == data_then else dict.fromkeys(FITTING_ROLES, UNKNOWN)
                train = splits[TRAIN] if data is data_now else None
                training = _training(folder, training | {"fingerprint": member["fingerprint"]}, Splits(root), train)
                del member["imported"]
                _write(folder.record_file, member | {"kind": "trained", "data": data, "training": training})
            else:
                _rename_imported_scores(folder, member["imported"], dataset)
                _write(folder.record_file, member | {"kind": "imported"})
    for file in sorted(root.glob("members/*/checkpoint-????????????????.safetensors")):
        # Its name is a digest of its settings and `data_then`, and the settings are known only once they are given.
        file.replace(file.with_name(f"{file.stem}.{data_then}.{fingerprint(list(data_now.values()))}.safetensors"))
    for file in sorted(root.glob("fusions/[!.]*.json")):
        with suppress(DamagedFile):
            if "fitted_on" not in (fusion := _read(file)):
                is_current = fusion.pop("val") == old["splits"][VAL]["labels"]
                fitted_on = {VAL: splits[VAL].labels if is_current else UNKNOWN}
                versions = fusion.pop("members")
                _write(file, fusion | {"versions": versions, "fitted_on": fitted_on, "samples": splits[VAL].samples})
    Splits(root).save(dataset)


def _split(splits: Splits, old: Json) -> Split:
    fields = {key: value for key, value in old.items() if key not in ("planes", "stamp")}
    fields |= {"modalities": old["planes"], "rows": old["samples"], "checksum": UNKNOWN}
    folder = splits.folder / Split.checked(fields, splits.file).folder
    try:
        samples = _samples(folder / SAMPLES_FILE, old["order"])
        index = read_arrays(folder / INDEX_FILE, REPAIR)[0] if old["planes"] else {}
    except DamagedFile as problem:
        log.warning(problem)
        return Split.checked(fields, splits.file)
    index.pop(WHOLE_IMAGES, None)
    if index:
        # Whole images were not digested then. Where there is no box, the stored face is the whole image.
        digests = index["rgb"][:, FIELDS.index("digest")]
        write_bytes(folder / INDEX_FILE, arrays_to_bytes(index | {WHOLE_IMAGES: digests}))
    # A split without boxes was scored as crops, and its scores stay as they are.
    fields |= {"checksum": splits.write_samples(folder, samples), "framing": "boxes" if "box" in samples else "cropped"}
    return Split.checked(fields | split_fingerprints(samples, index), splits.file)


def _samples(file: Path, order: str) -> pd.DataFrame:
    """As format 1 wrote them, or else as a migration that was killed left them."""
    with suppress(FileNotFoundError, ValueError, KeyError):
        content = file.read_bytes()
        for samples in (pd.read_csv(io.BytesIO(content), dtype=str, na_filter=False), parse_samples(content)):
            if fingerprint(samples["id"].tolist()) == order:
                return samples
    raise DamagedFile(f"{file} is damaged, edited or missing. Prepare or import that split again.")


def _training(folder: MemberFolder, old: Json, splits: Splits, train: Split | None) -> Json:
    """`train` is what the member trained on, if that is still there."""
    weights, seen = folder.file("weights", old["fingerprint"]), np.empty(0, dtype=np.int64)
    checksum = fingerprint(weights.read_bytes()) if weights.is_file() else UNKNOWN
    training = old | {"checksum": checksum, "scoring": 1, "on_boxes": bool(train and train.framing == "boxes")}
    if train:
        with suppress(PadError):  # Where the images are gone, the floors of the quality check hold.
            seen = (store := splits.store(train)).digests()
            training["quality"] = measure_ranges(store)
    folder.save_seen(old["fingerprint"], seen)
    return training


def _rename_imported_scores(folder: MemberFolder, imported: Mapping[str, str], dataset: Dataset) -> None:
    for name in imported.keys() & dataset.splits.keys():
        scores = folder.file("scores", fingerprint([imported[name], dataset.splits[name].ids]))
        if scores.exists():
            scores.replace(folder.scores_file(imported[name], dataset.splits[name]))


def _linked_copy(root: Path) -> Path:
    """Writing replaces a link, never what it leads to, so the original stays as it is."""
    folder = tempfile.mkdtemp(prefix="pad-ensemble-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for name in ("workspace.json", "dataset.json", "splits/*/*", "members/*/*", "fusions/*"):
        for file in root.glob(name):
            (link := folder / file.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.resolve())
    return Path(folder)


def _read(file: Path) -> Json:
    try:
        return json.loads(file.read_bytes())
    except ValueError:
        raise DamagedFile(f"{file} is damaged. Restore it from a copy.") from None


def _write(file: Path, record: Json) -> None:
    write_bytes(file, json.dumps(record, indent=2).encode() + b"\n")
