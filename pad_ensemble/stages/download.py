"""`download`: filling a folder with published weights, for a machine with no network."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pad_ensemble.core.errors import PadError
from pad_ensemble.core.files import replacing
from pad_ensemble.core.weights import (
    FOLDER_VARIABLE,
    PUBLISHED,
    UNLISTED,
    Published,
    downloaded,
    is_true_copy,
    weights_folder,
)
from pad_ensemble.core.wording import option
from pad_ensemble.recipes.catalogue import weights_of


@dataclass(frozen=True)
class Downloaded:
    file: Path
    licence: str
    # False where the folder had a true copy already.
    is_new: bool


def download(names: str | Sequence[str], out: str | Path | None = None) -> list[Downloaded]:
    """The weights that these pipelines, members or models start from. By default, into PAD_ENSEMBLE_WEIGHTS."""
    if not (folder := Path(out) if out else weights_folder()):
        raise PadError(f"Say where the weights go, with {option('out', 'DIR')} or the variable {FOLDER_VARIABLE}.")
    owners = dict.fromkeys(
        owner for name in ([names] if isinstance(names, str) else names) for owner in weights_of(name)
    )
    wanted = {owner: _published(owner) for owner in owners}
    results = []
    for owner, published in wanted.items():
        for file in published.files:
            copy = folder / file.name
            if is_new := not (copy.is_file() and is_true_copy(copy, file)):
                source = downloaded(file, owner)
                with replacing(copy) as draft:
                    shutil.copyfile(source, draft)
            results.append(Downloaded(copy, published.licence, is_new))
    return results


def _published(owner: str) -> Published:
    if owner in PUBLISHED:
        return PUBLISHED[owner]
    from pad_ensemble.nn.pretrained import backbone_file

    if not (file := backbone_file(owner)):
        raise PadError(
            f"It is not known where the weights of {owner} are. Fetch them by hand, "
            f"and give them with {option('weights', 'FILE')}."
        )
    return Published(UNLISTED, (file,))
