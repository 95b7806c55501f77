"""The members of a workspace: one folder each, with `member.json`, weights, scores and any checkpoint.

Every file but `member.json` has its fingerprint in its name. So a new member's files lie beside the old one's until
`member.json` is replaced, and scores that are out of date are simply not found.
"""

import json
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from pad_ensemble.core.arrays import Codes, Floats
from pad_ensemble.core.checksums import arrays_to_bytes, read_arrays
from pad_ensemble.core.errors import DamagedFile, PadError, unknown
from pad_ensemble.core.files import DRAFT, file_name, locked, read_record, remove, write_bytes, write_record
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.progress import log
from pad_ensemble.workspace.records import Dataset, MemberRecord, Split

RECORD = "member.json"
OWN_FILE = re.compile(rf"({DRAFT})?((weights|scores|seen|checkpoint)-[0-9a-f.]{{16,}}\.safetensors|member\.json)")
RETRAIN = "Restore it from a copy, or train the member again with --force."


class Members:
    def __init__(self, root: Path) -> None:
        self.root, self.folder = root, root / "members"
        self._copies_named: set[Path] = set()

    def all(self) -> dict[str, MemberRecord]:
        records = {}
        for file in sorted(self.folder.glob(f"*/{RECORD}")):
            record = read_member(file.parent)
            if file.parent == self._folder(record.name):
                records[record.name] = record
            elif file not in self._copies_named:
                self._copies_named.add(file)
                log.warning(f"{file.parent} is a copy of the member {record.name}, and is left out.")
        return records

    def find(self, name: str) -> MemberRecord | None:
        if not ((folder := self._folder(name)) / RECORD).exists():
            return None
        if (record := read_member(folder)).name != name:
            raise PadError(f"{folder} holds a copy of the member {record.name}. Move it away, or use another name.")
        return record

    def __getitem__(self, name: str) -> MemberRecord:
        if record := self.find(name):
            return record
        raise PadError(f"{unknown('member', name, self.all())} Members come from train-member and import-scores.")

    def unfinished(self) -> list[str]:
        return sorted({unquote(file.parent.name) for file in self.folder.glob("*/checkpoint-*")})

    def lock(self, name: str) -> AbstractContextManager[None]:
        return locked(self.root / "locks" / f"member-{file_name('member', name)}.lock", f"Member {name}")

    def files(self, member: MemberRecord) -> "TrainedFiles":
        return TrainedFiles(self._folder(member.name), member)

    def checkpoint_file(self, name: str, run: str) -> Path:
        return self._folder(name) / f"checkpoint-{run}.safetensors"

    def save(self, member: MemberRecord, dataset: Dataset) -> None:
        """Makes the member count, then removes the files of the one it replaces."""
        folder, files = self._folder(member.name), self.files(member)
        write_record(folder / RECORD, member)
        keep = {folder / RECORD, files.weights_file, files.seen_file}
        keep |= {self.scores_file(member, split) for split in dataset.splits.values()}
        remove(file for file in folder.iterdir() if file not in keep and OWN_FILE.fullmatch(file.name))

    def has_scores(self, member: MemberRecord, split: Split) -> bool:
        return self.scores_file(member, split).exists()

    def scores(self, member: MemberRecord, split: Split, ids: Sequence[str]) -> Floats:
        """The cached scores in the order of `ids`, the split's own. An unreadable image has NaN."""
        fix = "Delete it, and it is computed again." if member.training else "Import those scores again."
        stored, metadata = read_arrays(self.scores_file(member, split), fix)
        if metadata["order"] == split.order:
            return stored["scores"]
        place = {id_: row for row, id_ in enumerate(json.loads(stored["ids"].tobytes()))}
        return stored["scores"][[place[id_] for id_ in ids]]

    def save_scores(self, member: MemberRecord, split: Split, ids: Sequence[str], scores: Floats) -> None:
        listed = np.frombuffer(json.dumps(ids).encode(), np.uint8)
        write_bytes(
            self.scores_file(member, split), arrays_to_bytes({"scores": scores, "ids": listed}, order=split.order)
        )

    def scores_file(self, member: MemberRecord, split: Split) -> Path:
        made_by = member.scoring_fingerprint if member.training else member.imported.get(split.name)
        return self._folder(member.name) / f"scores-{fingerprint([made_by, split.pixels])}.safetensors"

    def _folder(self, name: str) -> Path:
        return self.folder / file_name("member", name)


class TrainedFiles:
    """A trained member's weights, and the digests of the images that they have learnt from."""

    def __init__(self, folder: Path, member: MemberRecord) -> None:
        self.member = member
        self.weights_file = folder / f"weights-{member.fingerprint}.safetensors"
        self.seen_file = folder / f"seen-{member.fingerprint}.safetensors"

    def weights(self) -> bytes:
        assert self.member.training is not None
        file = self.weights_file
        if not file.is_file() or fingerprint(content := file.read_bytes()) != self.member.training.checksum:
            raise DamagedFile(f"{file} is damaged or missing. {RETRAIN}")
        return content

    def seen(self) -> Codes:
        return read_arrays(self.seen_file, RETRAIN)[0]["digests"]

    def save_seen(self, digests: Codes) -> None:
        write_bytes(self.seen_file, arrays_to_bytes({"digests": np.unique(digests)}))


def read_member(folder: Path) -> MemberRecord:
    return read_record(folder / RECORD, MemberRecord, "Restore it from a copy, or delete it and make the member again.")
