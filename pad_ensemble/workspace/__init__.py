"""The only code that knows where things lie on disk."""

import os
from pathlib import Path
from typing import Self

from pad_ensemble.errors import PadError, first_few, unknown
from pad_ensemble.workspace.files import file_name, read_record, write_record
from pad_ensemble.workspace.members import RECORD, Members
from pad_ensemble.workspace.records import FORMAT_VERSION, Dataset, FusionRecord, MemberRecord, Root
from pad_ensemble.workspace.splits import Splits

DEFAULT_FOLDER = "pad-work"
OWN_ENTRIES = ("dataset.json", "splits", "members", "fusions", "locks")


class Workspace:
    """A folder that holds one data set, with its members and fusions. Nothing is written until a stage runs.

    `trust_code` lets stored members import the `module:callable` networks that they name.
    """

    def __init__(self, folder: str | Path | None = None, trust_code: bool = False) -> None:
        self.root = Path(folder or os.environ.get("PAD_ENSEMBLE_WORKSPACE") or DEFAULT_FOLDER)
        self.trust_code = trust_code
        # The networks that the user has named in this process, and so has chosen to run.
        self.trusted_networks: set[str] = set()
        self.splits, self.members = Splits(self.root), Members(self.root)
        self._file = self.root / "workspace.json"
        self.unreadable_list = self.root / "unreadable.txt"
        if self.root.is_file():
            raise PadError(f"The workspace {self.root} is a file. Give a folder.")
        if (version := self._root().format) > FORMAT_VERSION:
            raise PadError(
                f"{self.root} has format {version}, and this release of pad-ensemble reads up to {FORMAT_VERSION}. "
                "Upgrade pad-ensemble to open it."
            )

    @classmethod
    def holding_member(cls, folder: Path) -> tuple[Self, str]:
        """The workspace that a member's folder lies in, and the member's name."""
        if not (folder / RECORD).exists():
            raise PadError(
                f"There is no member at {folder}. Give a member's name, or a folder like WORKSPACE/members/NAME."
            )
        return cls(folder.resolve().parents[1]), read_record(folder / RECORD, MemberRecord).name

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
        records = [read_record(file, FusionRecord) for file in sorted(self.root.glob("fusions/[!.]*.json"))]
        return {record.name: record for record in records}

    @property
    def current_fusion(self) -> str | None:
        return self._root().current_fusion

    def fusion(self, name: str | None = None) -> FusionRecord:
        """The fusion named, or the current one. One that is out of date is refused."""
        name = name or self.current_fusion
        if name is None:
            raise PadError(f"The workspace {self.root} has no fusion yet. Run: pad-ensemble fuse")
        if not self._fusion_file(name).exists():
            raise unknown("fusion", name, self.fusions())
        fusion = read_record(self._fusion_file(name), FusionRecord)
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
        return read_record(self._file, Root) if self._file.exists() else Root(format=FORMAT_VERSION)


def is_stale(member: MemberRecord, dataset: Dataset) -> bool:
    return member.training is not None and member.training.data != dataset.training_data


def why_fusion_is_stale(fusion: FusionRecord, members: dict[str, MemberRecord], dataset: Dataset) -> str | None:
    if "val" not in dataset.splits or dataset.splits["val"].labels != fusion.val:
        return "val has changed since it was fitted"
    if changed := [
        name for name, mark in fusion.members.items() if name not in members or members[name].fingerprint != mark
    ]:
        return f"{first_few(changed)} changed since it was fitted"
    if stale := [name for name in fusion.members if is_stale(members[name], dataset)]:
        return f"{first_few(stale)} must be trained again on the new train and val"
    return None
