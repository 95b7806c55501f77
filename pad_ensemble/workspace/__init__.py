"""The only code that knows where things lie on disk."""

import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.files import file_name, read_record, remove, write_record
from pad_ensemble.core.wording import switch
from pad_ensemble.workspace.member_folders import MemberFolder, MemberFolders
from pad_ensemble.workspace.outputs import Outputs
from pad_ensemble.workspace.records import FORMAT_VERSION, Fusion, Root
from pad_ensemble.workspace.splits import Splits
from pad_ensemble.workspace.submitted import SubmissionLog

DEFAULT_FOLDER = "pad-work"
OWN_ENTRIES = ("dataset.json", "splits", "members", "fusions", "locks", "ledger", "unreadable.txt")


class Workspace:
    """A folder of sources, members and fusions. Nothing is written until a stage runs.

    `trust_code` lets recipes and stored members run the `module:callable` that they name.
    """

    def __init__(self, folder: str | Path | None = None, trust_code: bool = False) -> None:
        self.root = Path(folder or os.environ.get("PAD_ENSEMBLE_WORKSPACE") or DEFAULT_FOLDER)
        self.trust_code = trust_code
        # Each `module:callable` that the user has named in this process, and so has chosen to run.
        self.trusted_names: set[str] = set()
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
        self.splits, self.member_folders = Splits(self.root), MemberFolders(self.root)
        self.outputs = Outputs(self.root, (self._file.name, *OWN_ENTRIES))
        self.submissions = SubmissionLog(self.outputs.ledger)
        self.unreadable_list = self.root / "unreadable.txt"

    @property
    def _file(self) -> Path:
        return self.root / "workspace.json"

    @staticmethod
    def member_folder_at(folder: Path) -> MemberFolder:
        """That of a member of any workspace, even one that is a copy under another name."""
        if not MemberFolder(folder).record_file.exists():
            raise PadError(
                f"There is no member at {folder}. Give a member's name, or a folder like WORKSPACE/members/NAME."
            )
        folder = folder.resolve()
        if folder.parent.name == "members":
            folder = Workspace(folder.parents[1]).member_folders.path / folder.name
        return MemberFolder(folder)

    def require_trust(self, callables: Iterable[str], what: str) -> None:
        if not self.trust_code and (strange := [name for name in callables if name not in self.trusted_names]):
            raise PadError(f"{what} runs the code {first_few(strange)}. If you trust that, add {switch('trust-code')}.")

    def create(self) -> None:
        if self._file.exists():
            return
        # Stages clear out these folders, so they must be ours.
        if taken := [name for name in OWN_ENTRIES if (self.root / name).exists()]:
            raise PadError(
                f"{self.root} is not a workspace, but already holds {first_few(taken)}. Choose another folder."
            )
        write_record(self._file, Root(format=FORMAT_VERSION))

    def fusions(self) -> dict[str, Fusion]:
        return {name: fusion for name in self.fusion_names() if (fusion := self.find_fusion(name))}

    def fusion_names(self) -> list[str]:
        """A file that was copied or renamed goes by its new name."""
        return [unquote(file.stem) for file in sorted(self.root.glob("fusions/[!.]*.json"))]

    def find_fusion(self, name: str) -> Fusion | None:
        if not (file := self._fusion_file(name)).exists():
            return None
        return read_record(file, Fusion, "Delete it, then run fuse again.").model_copy(update={"name": name})

    @property
    def current_fusion(self) -> str | None:
        return self._root().current_fusion

    def save_fusion(self, fusion: Fusion) -> None:
        write_record(self._fusion_file(fusion.name), fusion, without=Fusion.NOT_STORED)

    def remove_fusion(self, name: str) -> None:
        if name == self.current_fusion:
            self.make_current(None)
        remove([self._fusion_file(name), self.out_of_fold_file(name)])

    def out_of_fold_file(self, fusion: str) -> Path:
        return self._fusion_file(fusion).with_suffix(".safetensors")

    def make_current(self, fusion: str | None) -> None:
        write_record(self._file, Root(format=FORMAT_VERSION, current_fusion=fusion))

    def _fusion_file(self, name: str) -> Path:
        return self.root / "fusions" / f"{file_name('fusion', name)}.json"

    def _root(self) -> Root:
        if not self._file.exists():
            return Root(format=FORMAT_VERSION)
        return read_record(self._file, Root, 'Replace its text with {"format": 1}, then run fuse again.')
