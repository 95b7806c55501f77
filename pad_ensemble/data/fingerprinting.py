"""The fingerprints of a split, which tell what is out of date once it is prepared again."""

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Codes
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.data.manifest import TARGET_COLUMNS

Index = dict[str, Codes]


def split_fingerprints(samples: pd.DataFrame, index: Index) -> dict[str, str]:
    """The fields of a `Split` that are fingerprints. `index` is its pixel store's, and empty where it has no images."""
    ids, contents = samples["id"].tolist(), contents_of(index)
    by_id, sorted_ids = sorted_by_id(ids)
    # Samples with images are known by those, so that moving or renaming the files changes nothing that was learnt.
    rows = in_content_order(contents, by_id)
    identity = _digests(contents, rows) or sorted_ids
    targets = {name: fingerprint(samples[name].iloc[rows].tolist()) for name in TARGET_COLUMNS if name in samples}
    # Of subjects and videos, all that counts is which rows share one.
    groups = {name: pd.factorize(samples[name].iloc[rows])[0] for name in ("subject", "video") if name in samples}
    if "clip" in samples:
        groups["clip"] = pd.factorize(samples["clip"].iloc[rows])[0]
    return {
        "order": fingerprint(ids),
        "ids": sorted_ids,
        "pixels": fingerprint(sorted_ids, _digests(contents, by_id)),
        "targets": fingerprint(identity, targets),
        "labels": fingerprint(identity, targets, list(groups), *(codes.tobytes() for codes in groups.values())),
    }


def contents_of(index: Index) -> Index:
    """What each image and its box are, wherever and whether they are stored."""
    return {modality: entries[:, 1:] for modality, entries in index.items() if entries.any()}


def sorted_by_id(ids: list[str]) -> tuple[Codes, str]:
    """The rows in order of id, and the fingerprint of those ids. Neither depends on the order of the list."""
    rows = sorted(range(len(ids)), key=ids.__getitem__)
    return np.array(rows), fingerprint([ids[row] for row in rows])


def in_content_order(contents: Index, by_id: Codes) -> Codes:
    """The rows in an order that their images settle, and only among equal images their ids."""
    keys = [key for modality in sorted(contents) for key in contents[modality][by_id].T]
    return by_id[np.lexsort(keys)] if keys else by_id


def _digests(contents: Index, rows: Codes) -> dict[str, str]:
    return {modality: fingerprint(entries[rows].tobytes()) for modality, entries in contents.items()}
