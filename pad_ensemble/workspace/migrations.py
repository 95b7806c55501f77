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
from pad_ensemble.core.files import locked, write_bytes, write_record
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.progress import log
from pad_ensemble.data.fingerprinting import split_fingerprints
from pad_ensemble.data.measuring import measure_ranges
from pad_ensemble.data.store import FIELDS, INDEX_FILE, REPAIR, WHOLE_IMAGES
from pad_ensemble.workspace.members import RECORD, Members, TrainedFiles
from pad_ensemble.workspace.records import FITTING_SPLITS, FORMAT_VERSION, Dataset, MemberRecord, Split
from pad_ensemble.workspace.splits import SAMPLES_FILE, Splits, parse_samples

Json = dict[str, Any]
# No file has this checksum, so one that was damaged before the migration is named when it is next needed.
DAMAGED = "0" * 16
# Recipe keys that format 1 did not have.
LATER_KEYS = ("augment.degrade_chance", "augment.junk_chance")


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


def adopt_checkpoint(file: Path, settings: Mapping[str, Any], training_data: str) -> None:
    """Gives the name `file` to the checkpoint of an interrupted run of format 1, if it has these settings and data."""
    known_then = {key: value for key, value in settings.items() if key not in LATER_KEYS or value}
    for old in file.parent.glob(f"checkpoint-*.*.{training_data}.safetensors"):
        run, data_then = old.name.removeprefix("checkpoint-").split(".")[:2]
        if run == fingerprint(known_then, data_then):
            with suppress(FileNotFoundError):  # Under torchrun, another process has.
                old.replace(file)


def _migrate(root: Path, old: Json) -> None:
    splits = {name: _split(Splits(root), split) for name, split in old["splits"].items()}
    metric = old["metric"] | {"worst_type": old["layout"] == "oulu-npu"}
    dataset = Dataset.checked(old | {"metric": metric, "splits": splits}, root / "dataset.json")
    fitting = [old["splits"][name] for name in FITTING_SPLITS if name in splits]
    data_then = fingerprint([(split["pixels"], split["targets"]) for split in fitting])

    for file in sorted(root.glob(f"members/*/{RECORD}")):
        with suppress(DamagedFile):  # It is named when it is next needed.
            _member(root, file, dataset, data_then)
    for file in sorted(root.glob("members/*/checkpoint-????????????????.safetensors")):
        # Its name is a digest of its settings and `data_then`, and the settings are known only once they are given.
        file.replace(file.with_name(f"{file.stem}.{data_then}.{dataset.training_data}.safetensors"))
    for file in sorted(root.glob("fusions/[!.]*.json")) if "val" in splits else ():
        with suppress(DamagedFile):
            if (fusion := _read(file))["val"] == old["splits"]["val"]["labels"]:
                _write(file, fusion | {"val": splits["val"].labels})
    Splits(root).save(dataset)


def _split(splits: Splits, old: Json) -> Split:
    old = {"modalities" if key == "planes" else key: value for key, value in old.items()}
    folder = splits.folder / Split.checked(old | {"checksum": DAMAGED}, splits.file).folder
    try:
        samples = _samples(folder / SAMPLES_FILE, old["order"])
        index = read_arrays(folder / INDEX_FILE, REPAIR)[0] if old["modalities"] else {}
    except DamagedFile as problem:
        log.warning(problem)
        return Split.checked(old | {"checksum": DAMAGED}, splits.file)
    index.pop(WHOLE_IMAGES, None)
    if index:
        # Whole images were not digested then. Where there is no box, the stored face is the whole image.
        write_bytes(
            folder / INDEX_FILE, arrays_to_bytes(index | {WHOLE_IMAGES: index["rgb"][:, FIELDS.index("digest")]})
        )
    # A split without boxes was scored as crops, and its scores stay as they are.
    framing = "boxes" if "box" in samples else "cropped"
    changes = {"checksum": splits.write_samples(folder, samples), "framing": framing}
    return Split.checked(old | changes | split_fingerprints(samples, index), splits.file)


def _samples(file: Path, order: str) -> pd.DataFrame:
    """As format 1 wrote them, or else as a migration that was killed left them."""
    with suppress(FileNotFoundError, ValueError, KeyError):
        content = file.read_bytes()
        for samples in (pd.read_csv(io.BytesIO(content), dtype=str, na_filter=False), parse_samples(content)):
            if fingerprint(samples["id"].tolist()) == order:
                return samples
    raise DamagedFile(f"{file} is damaged, edited or missing. Prepare or import that split again.")


def _member(root: Path, file: Path, dataset: Dataset, data_then: str) -> None:
    members, splits, old = Members(root), Splits(root), _read(file)
    if old["training"] is None:
        record = MemberRecord.checked(old, file)
        for name in record.imported.keys() & dataset.splits.keys():
            split = dataset.splits[name]
            scores = file.with_name(f"scores-{fingerprint([record.imported[name], split.ids])}.safetensors")
            if scores.exists():
                scores.replace(file.with_name(members.scores_file(record, split).name))
        return
    if "checksum" in old["training"]:
        return
    weights, seen = file.with_name(f"weights-{old['fingerprint']}.safetensors"), np.empty(0, dtype=np.int64)
    training: Json = {"checksum": fingerprint(weights.read_bytes()) if weights.is_file() else DAMAGED, "scoring": 1}
    if old["training"]["data"] == data_then:
        training["data"] = dataset.training_data
        with suppress(PadError):  # Where the images are gone, the floors of the quality check hold.
            train = splits.store(dataset.splits["train"])
            seen = train.digests()
            training["quality"] = measure_ranges(train)
    record = MemberRecord.checked(old | {"training": old["training"] | training}, file)
    TrainedFiles(file.parent, record).save_seen(seen)
    write_record(file, record)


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
