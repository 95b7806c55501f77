"""The weights that a member is fine-tuned from, and the images that they have learnt from already."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pad_ensemble.core.arrays import Codes
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.progress import log
from pad_ensemble.stages.trained import training_of
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.members import RECORD, TrainedFiles


@dataclass(frozen=True)
class Start:
    origin: str
    weights: bytes
    # The digests of those images. Empty where they are not known.
    seen: Codes


def find_start(workspace: Workspace, source: str | Path) -> Start:
    """`source` is a member's name, a member's folder in any workspace, or a file of a member's weights."""
    path = Path(source)
    if not path.is_file():
        return _of(
            source,
            Workspace.member_at(path)
            if len(path.parts) > 1
            else workspace.members.files(workspace.members[str(source)]),
        )
    weights = path.read_bytes()
    candidates = [Workspace.member_at(path.parent)] if (path.parent / RECORD).exists() else []
    for files in (*candidates, *map(workspace.members.files, workspace.members.all().values())):
        if files.member.training and files.member.training.checksum == fingerprint(weights):
            return Start(str(source), weights, files.seen())
    return Start(str(source), weights, np.empty(0, dtype=np.int64))


def require_unseen_val(workspace: Workspace, start: Start) -> None:
    if not len(start.seen):
        log.warning(f"It is not known what {start.origin} trained on. If that overlaps val, val's figures flatter it.")
    val = workspace.splits["val"]
    seen = np.isin(workspace.splits.store(val).digests(), start.seen).any(axis=1)
    if seen.any():
        raise PadError(
            f"{start.origin} has trained on {seen.sum():,} of the {val.samples:,} samples of val "
            f"({first_few(workspace.splits.samples(val)['id'][seen], 3)}), so no figure or threshold from val would "
            "hold. Start from other weights, or prepare a val that it has not seen."
        )


def _of(source: str | Path, files: TrainedFiles) -> Start:
    training_of(files.member)
    return Start(str(source), files.weights(), files.seen())
