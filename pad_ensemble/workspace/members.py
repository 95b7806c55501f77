"""The members of a workspace: one folder each, with `member.json`, weights, scores and any checkpoint.

Every file but `member.json` has its fingerprint in its name. So a new member's files lie beside the old one's until
`member.json` is replaced, and scores that are out of date are simply not found.
"""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from pad_ensemble.errors import PadError, unknown
from pad_ensemble.fingerprints import fingerprint
from pad_ensemble.metrics import Floats
from pad_ensemble.workspace.files import file_name, locked, read_record, remove, write_bytes, write_record
from pad_ensemble.workspace.records import Dataset, MemberRecord, Split

RECORD = "member.json"


class Members:
    def __init__(self, root: Path) -> None:
        self.root, self.folder = root, root / "members"

    def all(self) -> dict[str, MemberRecord]:
        records = [read_record(file, MemberRecord) for file in sorted(self.folder.glob(f"*/{RECORD}"))]
        return {record.name: record for record in records}

    def find(self, name: str) -> MemberRecord | None:
        file = self._folder(name) / RECORD
        return read_record(file, MemberRecord) if file.exists() else None

    def __getitem__(self, name: str) -> MemberRecord:
        if record := self.find(name):
            return record
        raise PadError(f"{unknown('member', name, self.all())} Members come from train-member and import-scores.")

    def unfinished(self) -> list[str]:
        from urllib.parse import unquote

        return sorted({unquote(file.parent.name) for file in self.folder.glob("*/checkpoint-*")})

    def lock(self, name: str) -> AbstractContextManager[None]:
        return locked(self.root / "locks" / f"member-{file_name('member', name)}.lock", f"Member {name}")

    def weights_file(self, member: MemberRecord) -> Path:
        return self._folder(member.name) / f"weights-{member.fingerprint}.safetensors"

    def checkpoint_file(self, name: str, run: str) -> Path:
        return self._folder(name) / f"checkpoint-{run}.safetensors"

    def save(self, member: MemberRecord, dataset: Dataset) -> None:
        """Makes the member count, then removes the files of the one it replaces."""
        folder = self._folder(member.name)
        write_record(folder / RECORD, member)
        keep = {folder / RECORD, self.weights_file(member)}
        keep |= {self._scores_file(member, split) for split in dataset.splits.values()}
        remove(file for file in folder.iterdir() if file not in keep)

    def has_scores(self, member: MemberRecord, split: Split) -> bool:
        return self._scores_file(member, split).exists()

    def scores(self, member: MemberRecord, split: Split, ids: Sequence[str]) -> Floats:
        """The cached scores in the order of `ids`, the split's own. An unreadable image has NaN."""
        from safetensors import SafetensorError, safe_open

        file = self._scores_file(member, split)
        try:
            with safe_open(file, "numpy") as stored:
                scores: Floats = stored.get_tensor("scores")
                if stored.metadata()["order"] == split.order:
                    return scores
                place = {id_: row for row, id_ in enumerate(json.loads(stored.get_tensor("ids").tobytes()))}
        except SafetensorError as error:
            raise PadError(f"{file} is damaged ({error}). Delete it, then score or import again.") from None
        return scores[[place[id_] for id_ in ids]]

    def save_scores(self, member: MemberRecord, split: Split, ids: Sequence[str], scores: Floats) -> None:
        from safetensors.numpy import save

        listed = np.frombuffer(json.dumps(ids).encode(), np.uint8)
        content = save({"scores": np.ascontiguousarray(scores), "ids": listed}, {"order": split.order})
        write_bytes(self._scores_file(member, split), content)

    def _scores_file(self, member: MemberRecord, split: Split) -> Path:
        made_from = (
            [member.fingerprint, split.pixels] if member.training else [member.imported.get(split.name), split.ids]
        )
        return self._folder(member.name) / f"scores-{fingerprint(made_from)}.safetensors"

    def _folder(self, name: str) -> Path:
        return self.folder / file_name("member", name)
