"""CelebA-Spoof, indexed from its label files: folder names are wrong for some two thousand images. 1 means spoof."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.wording import option
from pad_ensemble.data.ids import forward_slashes
from pad_ensemble.data.manifest import Manifest, ReadOptions, resolved_paths
from pad_ensemble.data.readers._downloads import (
    chosen_protocol,
    coded_labels,
    find_root,
    sidecar_boxes,
    sidecar_numbers,
)
from pad_ensemble.data.tables import WHOLE_LINE, read_list
from pad_ensemble.data.typed_tables import read_json_object
from pad_ensemble.metrics import Metric

METRIC = Metric(name="tpr", fpr=0.005, positive="attack")
PROTOCOLS = {
    "intra": "intra_test",
    "1": "protocol1",
    **{f"2-{quality}": f"protocol2/test_on_{quality}_quality_device" for quality in ("high", "middle", "low")},
}
CHALLENGE_LISTS = ("challenge_test_path_crop*.txt", "test_example.txt")
LABELS = {"0": "live", "1": "attack"}
# Each image has 40 attributes, then these.
ATTRIBUTES, ATTACK_TYPE, ILLUMINATION, LABEL, VALUES = 40, 40, 41, 43, 44
ATTACK_TYPES = dict(
    enumerate(
        ["photo", "poster", "a4", "face-mask", "upper-body-mask", "region-mask", "pc", "pad", "phone", "3d-mask"], 1
    )
)
ILLUMINATIONS = dict(enumerate(["normal", "strong", "back", "dark"], 1))
DEVICES = ("pc", "pad", "phone")
BOX_GRID = 224


def recognises(source: Path) -> bool:
    return bool(_challenge_list(source) or find_root(source, _is_root))


def read(source: Path, options: ReadOptions) -> Manifest:
    protocol, root = chosen_protocol(options, PROTOCOLS, "CelebA-Spoof"), find_root(source, _is_root)
    if root is None:
        return _challenge(_challenge_list(source) or source, options)
    metas = root / "metas" / PROTOCOLS[protocol]
    samples = pd.concat([_split(metas, name).assign(split=name) for name in ("train", "test")], ignore_index=True)
    paths = forward_slashes(samples["id"])
    samples["path"] = resolved_paths(paths, options.root or root)
    samples["subject"] = paths.str.extract(r"([^/]+)/(?:live|spoof)/[^/]+$", expand=False).fillna("")
    samples = samples[~paths.str.contains("/train_2/", regex=False)].fillna("")  # A broken leftover in the archive.
    samples["box"], notes = sidecar_boxes(samples["path"], _box)
    # The challenge's hidden images are tight crops, so no member should learn to rely on context.
    return Manifest(samples, METRIC, margin=0, notes=notes + _misfiled(samples))


def _is_root(folder: Path) -> bool:
    return any((folder / "metas" / name).is_dir() for name in PROTOCOLS.values())


def _challenge_list(source: Path) -> Path | None:
    if source.is_dir():
        return next((file for pattern in CHALLENGE_LISTS for file in sorted(source.glob(pattern))), None)
    return source if any(map(source.match, CHALLENGE_LISTS)) else None


def _challenge(file: Path, options: ReadOptions) -> Manifest:
    """Faces that are already cropped, one name on each line."""
    ids, labels = read_list(file, WHOLE_LINE)[0], file.with_name(f"{file.stem}_label.json")
    samples = pd.DataFrame({"id": ids, "path": resolved_paths(ids, options.root or file.parent)})
    if labels.exists():
        codes = {name: json.dumps(code) for name, code in read_json_object(labels).items()}
        samples["label"] = ids.map(codes).map(LABELS).fillna("")
    return Manifest(samples, METRIC, margin=0, cropped=True)


def _split(metas: Path, name: str) -> pd.DataFrame:
    full, short = metas / f"{name}_label.json", metas / f"{name}_label.txt"
    if full.exists():
        return _annotated(full)
    if not short.exists():
        raise PadError(
            f"There is no {full}, nor a .txt of that name. Unpack all of metas, or try another {option('protocol')}."
        )
    lines = read_list(short).reindex(columns=[0, 1], fill_value="")
    return pd.DataFrame({"id": lines[0], "label": coded_labels(lines[1], LABELS, short)})


def _annotated(file: Path) -> pd.DataFrame:
    entries = read_json_object(file)
    packed = [_packed(values) for values in entries.values()]
    if broken := [path for path, row in zip(entries, packed, strict=True) if len(row) != VALUES or row[LABEL] > 1]:
        raise PadError(
            f"{file} should give each image {VALUES} small whole numbers, the last 0 or 1, and does not for "
            f"{first_few(broken)}. Download it again."
        )
    values = np.frombuffer(b"".join(packed), np.uint8).reshape(-1, VALUES)
    is_attack, bits = values[:, LABEL] == 1, values[:, :ATTRIBUTES] > 0
    digits = (bits.astype(np.uint8) + ord("0")).view(f"S{ATTRIBUTES}")[:, 0]
    # A code outside the tables is taken as unknown, and so are attributes that are all 0, as every spoof's are.
    attack_types = pd.Series(values[:, ATTACK_TYPE] * is_attack).map(ATTACK_TYPES).fillna("")
    columns = {
        "id": list(entries),
        "label": np.where(is_attack, "attack", "live"),
        "attack_type": attack_types,
        "illumination": pd.Series(values[:, ILLUMINATION] * is_attack).map(ILLUMINATIONS).fillna(""),
        "device": attack_types.where(attack_types.isin(DEVICES), ""),
        "attributes": [row.decode() for row in np.where(bits.any(axis=1), digits, b"").tolist()],
    }
    return pd.DataFrame(columns, dtype=str)


def _packed(values: object) -> bytes:
    try:
        return bytes(values) if isinstance(values, list) else b""
    except TypeError, ValueError:
        return b""


def _box(image: str) -> str:
    numbers = sidecar_numbers(image, "_BB.txt")
    return "{} {} {} {} {}".format(*numbers[:4], BOX_GRID) if len(numbers) >= 4 else ""


def _misfiled(samples: pd.DataFrame) -> list[str]:
    attacks = forward_slashes(samples["id"][samples["label"] == "attack"])
    misfiled = attacks[attacks.str.contains("/live/", regex=False)]
    note = f"{len(misfiled):,} images under live/ are labelled spoof, and count as attacks: {first_few(misfiled, 2)}."
    return [note] if len(misfiled) else []
