"""The cells that stand beside the score in a submission."""

import numpy as np
import pandas as pd

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.wording import option
from pad_ensemble.data.ids import forward_slashes, other_modality
from pad_ensemble.data.manifest import LABEL_COLUMNS, attack_flags, column, has


def cells(name: str, samples: pd.DataFrame) -> pd.Series:
    """One column of the file, from what the split knows."""
    if name in ("depth", "ir"):
        return _as_listed(name, samples)
    if name in ("is_live", "attack_type"):
        return _from_labels(name, samples)
    if name in ("id", "frame", *LABEL_COLUMNS):
        return column(samples, name)
    raise PadError(
        f"The format has a column '{name}', which no split holds. Give a list that has it with {option('list')}."
    )


def _from_labels(name: str, samples: pd.DataFrame) -> pd.Series:
    if len(unlabelled := samples["id"][column(samples, "label") == ""]):
        raise PadError(
            f"This format needs labels, and these have none: {first_few(unlabelled)}. Use {option('format', 'csv')}."
        )
    is_attack = attack_flags(samples)
    if name == "is_live":
        return pd.Series(np.where(is_attack, "False", "True"), dtype=str)
    # Scorers take an empty attack type for a live sample.
    return column(samples, name).replace("", "attack").where(is_attack, "")


def _as_listed(modality: str, samples: pd.DataFrame) -> pd.Series:
    """The path of a depth or IR image, starting from the same folder as the id does."""
    if not has(samples, modality):
        paths = other_modality(samples["id"], modality)
        if (paths != samples["id"]).all():
            return paths
    else:
        triples = zip(forward_slashes(samples["id"]), samples["path"], samples[modality], strict=True)
        paths = pd.Series([other.removeprefix(path.removesuffix(id_)) for id_, path, other in triples], dtype=str)
        if (paths.to_numpy() != samples[modality].to_numpy()).all():
            return paths
    raise PadError(
        f"This format repeats each sample's {modality} path. Give the organisers' list with {option('list')}."
    )
