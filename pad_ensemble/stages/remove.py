"""`remove`: deleting a member or a fusion, once it is clear what depends on it."""

from dataclasses import dataclass

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.wording import switch
from pad_ensemble.members.naming import Kind, kind_and_name
from pad_ensemble.workspace import Workspace


@dataclass(frozen=True)
class Removed:
    name: str
    kind: Kind
    freed_bytes: int
    # The fusions that are now out of date, and the submissions that can no longer be made again.
    fusions: list[str]
    submissions: list[str]
    notes: list[str]


def remove(workspace: Workspace, name: str, force: bool = False) -> Removed:
    """Delete a member or a fusion. A member that fusions or submissions depend on goes only with `force`."""
    kind, name = kind_and_name(workspace, name)
    if kind == "fusion":
        was_current = name == workspace.current_fusion
        workspace.remove_fusion(name)
        note = "It was the current fusion, and now none is." if was_current else "Nothing depends on it."
        return Removed(name, kind, 0, [], [], [note, "Submissions keep their own copy of a fusion."])
    fusions = [each.name for each in workspace.fusions().values() if name in each.members]
    written = [str(each.file) for each in workspace.submissions.all() if name in each.fusion.members]
    submissions = list(dict.fromkeys(written))
    notes = [
        *([f"These fusions need it, and are out of date without it: {first_few(fusions, 10)}."] if fusions else []),
        *([f"These submissions cannot be made again without it: {first_few(submissions)}."] if submissions else []),
    ]
    if notes and not force:
        raise PadError(f"{name} was not removed. {' '.join(notes)} To remove it all the same, add {switch('force')}.")
    folder = workspace.member_folders[name]
    with workspace.member_folders.lock(name):
        size, others = folder.size_bytes(), folder.delete()
    notes = notes or ["Nothing depends on it."]
    if others:
        notes.append(f"These files are not ours, and stay: {first_few(others)}.")
    return Removed(name, kind, size - folder.size_bytes(), fusions, submissions, notes)
