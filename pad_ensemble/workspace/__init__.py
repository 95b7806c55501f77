"""The only code that knows where things lie on disk."""

import os
from pathlib import Path
from urllib.parse import unquote

from pad_ensemble.core.errors import PadError, first_few, unknown
from pad_ensemble.core.files import file_name, read_record, write_record
from pad_ensemble.workspace.members import RECORD, Members, TrainedFiles, read_member
from pad_ensemble.workspace.outputs import Outputs
from pad_ensemble.workspace.records import FORMAT_VERSION, Dataset, FusionRecord, MemberRecord, Root
from pad_ensemble.workspace.splits import Splits

DEFAULT_FOLDER = "pad-work"
OWN_ENTRIES = ("dataset.json", "splits", "members", "fusions", "locks", "ledger", "unreadable.txt")


class Workspace:
    """A folder that holds one data set, with its members and fusions. Nothing is written until a stage runs.

    `trust_code` lets stored members import the `module:callable` networks that they name.
    """

    def __init__(self, folder: str | Path | None = None, trust_code: bool = False) -> None:
        self.root = Path(folder or os.environ.get("PAD_ENSEMBLE_WORKSPACE") or DEFAULT_FOLDER)
        self.trust_code = trust_code
        # The networks that the user has named in this process, and so has chosen to run.
        self.trusted_networks: set[str] = set()
        if self.root.is_file():
            raise PadError(f"The workspace {self.root} is a file. Give a folder.")
        if (version := self._root().format) > FORMAT_VERSION:
            raise PadError(
                f"{self.root} has format {version}, and this release of pad-ensemble reads up to {FORMAT_VERSION}. "
                "Upgrade pad-ensemble to open it."
            )
        if version < FORMAT_VERSION:
            from pad_ensemble.workspace.migrations import migrated

            self.root = migrated(self.root)
        self.splits, self.members = Splits(self.root), Members(self.root)
        self.outputs = Outputs(self.root, (self._file.name, *OWN_ENTRIES))
        self.unreadable_list = self.root / "unreadable.txt"

    @property
    def _file(self) -> Path:
        return self.root / "workspace.json"

    @staticmethod
    def member_at(folder: Path) -> TrainedFiles:
        """The member in a folder of any workspace, even one that is a copy under another name."""
        if not (folder / RECORD).exists():
            raise PadError(
                f"There is no member at {folder}. Give a member's name, or a folder like WORKSPACE/members/NAME."
            )
        folder = folder.resolve()
        if folder.parent.name == "members":
            folder = Workspace(folder.parents[1]).members.folder / folder.name
        return TrainedFiles(folder, read_member(folder))

    def create(self) -> None:
        if self._file.exists():
            return
        # Stages clear out these folders, so they must be ours.
        if taken := [name for name in OWN_ENTRIES if (self.root / name).exists()]:
            raise PadError(
                f"{self.root} is not a workspace, but already holds {first_few(taken)}. Choose another folder."
            )
        write_record(self._file, Root(format=FORMAT_VERSION))

    def fusions(self) -> dict[str, FusionRecord]:
        """A file that was copied or renamed goes by its new name."""
        names = [unquote(file.stem) for file in sorted(self.root.glob("fusions/[!.]*.json"))]
        return {name: fusion for name in names if (fusion := self.find_fusion(name))}

    def find_fusion(self, name: str) -> FusionRecord | None:
        if not (file := self._fusion_file(name)).exists():
            return None
        return read_record(file, FusionRecord, "Delete it, then run fuse again.").model_copy(update={"name": name})

    @property
    def current_fusion(self) -> str | None:
        return self._root().current_fusion

    def fusion(self, name: str | None = None) -> FusionRecord:
        """The fusion named, or the current one. One that is out of date is refused."""
        name = name or self.current_fusion
        if name is None:
            raise PadError(f"The workspace {self.root} has no fusion yet. Run: pad-ensemble fuse")
        if not (fusion := self.find_fusion(name)):
            raise unknown("fusion", name, self.fusions())
        if reason := why_fusion_is_stale(fusion, self.members.all(), self.splits.dataset()):
            raise PadError(f"Fusion {name} is out of date: {reason}. Run fuse again.")
        return fusion

    def save_fusion(self, fusion: FusionRecord) -> None:
        write_record(self._fusion_file(fusion.name), fusion)

    def make_current(self, fusion: str) -> None:
        write_record(self._file, Root(format=FORMAT_VERSION, current_fusion=fusion))

    def _fusion_file(self, name: str) -> Path:
        return self.root / "fusions" / f"{file_name('fusion', name)}.json"

    def _root(self) -> Root:
        if not self._file.exists():
            return Root(format=FORMAT_VERSION)
        return read_record(self._file, Root, 'Replace its text with {"format": 1}, then run fuse again.')


def is_stale(member: MemberRecord, dataset: Dataset) -> bool:
    return member.training is not None and member.training.data != dataset.training_data


def why_fusion_is_stale(fusion: FusionRecord, members: dict[str, MemberRecord], dataset: Dataset) -> str | None:
    if "val" not in dataset.splits or dataset.splits["val"].labels != fusion.val:
        return "val has changed since it was fitted"
    if changed := [
        name
        for name, mark in fusion.members.items()
        if name not in members or members[name].scoring_fingerprint != mark
    ]:
        return f"{first_few(changed)} changed since it was fitted"
    if stale := [name for name in fusion.members if is_stale(members[name], dataset)]:
        return f"{first_few(stale)} must be trained again on the new train and val"
    return None
