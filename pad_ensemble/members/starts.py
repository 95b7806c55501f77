"""The weights that a member is fine-tuned from, and the images that they have learnt from already."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pad_ensemble.core.arrays import Codes
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.progress import log
from pad_ensemble.core.wording import option
from pad_ensemble.members.roster import Roster, read_member
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.member_folders import MemberFolder
from pad_ensemble.workspace.selections import Selection


@dataclass(frozen=True)
class Start:
    origin: str
    weights: bytes
    # The digests of those images. Empty where they are not known.
    seen: Codes


def find_start(workspace: Workspace, source: str | Path) -> Start:
    """`source` is a member's name, a member's folder in any workspace, or a file of a member's weights."""
    path = Path(source)
    if path.is_file():
        return _of_file(workspace, path)
    folder = (
        Workspace.member_folder_at(path)
        if len(path.parts) > 1
        else workspace.member_folders[Roster(workspace)[str(source)].name]
    )
    member = read_member(folder)
    if len(trainings := member.trainings) != 1:
        files = first_few(folder.file("weights", each.fingerprint) for each in trainings)
        raise PadError(
            f"{member.name} has {len(trainings)} copies. Start from one of them: {files}."
            if trainings
            else f"{member.name} is {member.origin}, so it has no weights to start from."
        )
    return Start(str(source), folder.weights(trainings[0]), folder.seen(trainings[0]))


def require_unseen(start: Start, held_out: Selection) -> None:
    if not len(start.seen):
        log.warning(
            f"It is not known what {start.origin} trained on. If that overlaps {held_out.name}, figures flatter it."
        )
    if (seen := held_out.store().among(start.seen)).any():
        raise PadError(
            f"{start.origin} has trained on {seen.sum():,} of the {len(seen):,} samples of {held_out.name} "
            f"({first_few(held_out.rows['id'][seen], 3)}), so no figure or threshold from there would hold. Start from "
            f"other weights, or train on a source that it has not seen, with {option('data', 'NAME')}."
        )


def _of_file(workspace: Workspace, file: Path) -> Start:
    """It is known by its content, if it is of a member that lies beside it or in this workspace."""
    weights = file.read_bytes()
    beside = [Workspace.member_folder_at(file.parent)] if MemberFolder(file.parent).record_file.exists() else []
    checksum = fingerprint(weights)
    for folder in (*beside, *workspace.member_folders.finished()):
        for training in read_member(folder).trainings:
            if training.checksum == checksum:
                return Start(str(file), weights, folder.seen(training))
    return Start(str(file), weights, np.empty(0, dtype=np.int64))
