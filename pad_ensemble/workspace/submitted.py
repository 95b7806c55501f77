"""The submissions that were written, each with the fusion behind it as it was then, so that it can be made again."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import Field

from pad_ensemble.core.errors import PadError
from pad_ensemble.core.files import read_record, write_record
from pad_ensemble.core.fingerprints import Digest, fingerprint
from pad_ensemble.core.settings import Settings
from pad_ensemble.workspace.records import Fusion


class Submitted(Settings):
    file: Path
    written: datetime
    rows: int
    # The keywords of `SubmitOptions` that make it again.
    options: dict[str, Any]
    fusion: Fusion
    # For each split in it, a fingerprint of its samples and of what scored them.
    scores: dict[str, Digest] = Field(default_factory=dict)


class SubmissionLog:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def all(self) -> list[Submitted]:
        """The oldest first."""
        files = self.folder.glob("submission-*.json")
        return sorted((read_record(file, Submitted, "Delete it.") for file in files), key=lambda each: each.written)

    def add(self, submitted: Submitted) -> None:
        """The same file, made in the same way, is listed once."""
        name = f"submission-{fingerprint(str(submitted.file), submitted.options)}.json"
        with suppress(PadError):  # A read-only workspace still gives results.
            write_record(self.folder / name, submitted, without={"fusion": Fusion.NOT_STORED})

    def find_fusion(self, pinned_name: str) -> Fusion | None:
        return next((each.fusion for each in self.all() if each.fusion.pinned_name == pinned_name), None)
