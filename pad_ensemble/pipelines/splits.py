"""Describing a split, and choosing the one that a command means."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pad_ensemble.datasets.manifest import COLUMNS, LABEL_COLUMNS, TARGET_COLUMNS, column, has
from pad_ensemble.datasets.words import split_name
from pad_ensemble.errors import PadError
from pad_ensemble.fingerprints import fingerprint
from pad_ensemble.metrics import Codes
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Split


def write_split(
    workspace: Workspace,
    name: str,
    folder: Path,
    samples: pd.DataFrame,
    contents: dict[str, Codes] | None = None,
    **details: Any,
) -> Split:
    """Writes the samples and returns their record. `contents` has, for each plane, a row that sums up each image."""
    samples = samples[[name for name in COLUMNS if name != "split" and has(samples, name)]]
    workspace.splits.write_samples(folder, samples)
    ids = samples["id"].tolist()
    by_id, sorted_ids = sorted_by_id(ids)
    labels = {name: fingerprint(samples[name].iloc[by_id].tolist()) for name in LABEL_COLUMNS if name in samples}
    pixels = {plane: fingerprint(rows[by_id].tobytes()) for plane, rows in (contents or {}).items()}
    counts = column(samples, "label").value_counts()
    return Split(
        name=name,
        folder=folder.name,
        samples=len(ids),
        live=int(counts.get("live", 0)),
        attack=int(counts.get("attack", 0)),
        subjects=len(set(column(samples, "subject").unique()) - {""}),
        planes=tuple(pixels),
        order=fingerprint(ids),
        ids=sorted_ids,
        pixels=fingerprint(sorted_ids, pixels),
        labels=fingerprint(sorted_ids, labels),
        targets=fingerprint(sorted_ids, {name: labels[name] for name in TARGET_COLUMNS if name in labels}),
        **details,
    )


def sorted_by_id(ids: list[str]) -> tuple[Codes, str]:
    """The rows in order of id, and the fingerprint of those ids. Neither depends on the order of the list."""
    rows = sorted(range(len(ids)), key=ids.__getitem__)
    return np.array(rows), fingerprint([ids[row] for row in rows])


def chosen_test_split(workspace: Workspace, name: str | None) -> Split:
    """The split named, or else the only test split."""
    names = workspace.splits.dataset().test_splits
    if name is None and len(names) > 1:
        raise PadError(f"There are several test splits ({', '.join(names)}). Choose one with --split.")
    return workspace.splits[split_name(name) if name else next(iter(names), "test")]


def labelled(split: Split) -> Split:
    """The split, once it is sure that error rates can be measured on it."""
    if not split.is_labelled:
        count = split.samples - split.live - split.attack
        raise PadError(
            f"{count:,} of the {split.samples:,} samples of {split.name} have no label, and this needs them all."
        )
    if not (split.live and split.attack):
        raise PadError(
            f"The {split.name} split has no {'attack' if split.live else 'live'} samples, and this needs both classes."
        )
    return split
