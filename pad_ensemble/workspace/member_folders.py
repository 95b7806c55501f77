"""The folder of each member, with `member.json`, weights, scores and any checkpoint.

Every file but `member.json` has its fingerprint in its name. So a new member's files lie beside the old one's until
`member.json` is replaced, and scores that are out of date are simply not found.
"""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from pad_ensemble.core.arrays import Codes, Floats
from pad_ensemble.core.checksums import arrays_to_bytes, read_arrays
from pad_ensemble.core.errors import DamagedFile
from pad_ensemble.core.files import DRAFT, file_name, locked, remove, write_bytes, write_record
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.settings import Settings
from pad_ensemble.core.wording import switch
from pad_ensemble.workspace.records import Split, Training

RECORD = "member.json"
LOGS, EVENTS = "tensorboard", "events.out.tfevents.*"
OWN_FILE = re.compile(rf"({DRAFT})?([a-z]+-[0-9a-f.]{{16,}}\.safetensors|checkpoint-[0-9a-f]{{16}}\.json|member\.json)")
RETRAIN = f"Restore it from a copy, or train the member again with {switch('force')}."


class MemberFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.record_file = path, path / RECORD

    def file(self, what: str, digest: str) -> Path:
        """`what` is one word, such as weights."""
        return self.path / f"{what}-{digest}.safetensors"

    def finished_run_file(self, run: str) -> Path:
        """The record of a network that is trained, and waits for the rest of its member."""
        return self.file("checkpoint", run).with_suffix(".json")

    def save(self, member: Settings, keep: Collection[Path]) -> None:
        """Makes the member count, then removes the files of the one it replaces."""
        write_record(self.record_file, member)
        others = set(self.path.iterdir()) - {self.record_file, *keep}
        remove(file for file in others if OWN_FILE.fullmatch(file.name))

    def delete(self) -> list[Path]:
        """Gives whatever else lies in the folder, which stays."""
        self.record_file.unlink(missing_ok=True)
        remove(file for file in self.path.iterdir() if OWN_FILE.fullmatch(file.name))
        remove(self.path.glob(f"{LOGS}/**/{EVENTS}"))
        for folder in sorted([self.path, *self.path.glob(f"{LOGS}/**/")], reverse=True):
            with suppress(OSError):
                folder.rmdir()
        return [file for file in self.path.glob("**/*") if file.is_file()]

    def size_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.path.glob("**/*") if file.is_file())

    def log_folder(self, fold: int | None) -> Path:
        return self.path / LOGS / ("" if fold is None else f"fold-{fold + 1}")

    def weights(self, training: Training) -> bytes:
        return self.checked("weights", training.fingerprint, training.checksum)

    def checked(self, what: str, digest: str, checksum: str) -> bytes:
        file = self.file(what, digest)
        if not file.is_file() or fingerprint(content := file.read_bytes()) != checksum:
            raise DamagedFile(f"{file} is damaged or missing. {RETRAIN}")
        return content

    def seen(self, training: Training) -> Codes:
        """The digests of the images that a network, or the weights it started from, trained on."""
        return read_arrays(self.file("seen", training.fingerprint), RETRAIN)[0]["digests"]

    def save_seen(self, network: str, digests: Codes) -> None:
        write_bytes(self.file("seen", network), arrays_to_bytes({"digests": np.unique(digests)}))

    def scores_file(self, made_by: str | None, split: Split) -> Path:
        return self.file("scores", fingerprint([made_by, split.pixels]))


class MemberFolders:
    def __init__(self, root: Path) -> None:
        self.root, self.path = root, root / "members"
        # Folders that hold a copy of a member, and have been warned of.
        self.copies_named: set[Path] = set()

    def __getitem__(self, name: str) -> MemberFolder:
        return MemberFolder(self.path / file_name("member", name))

    def finished(self) -> list[MemberFolder]:
        return [MemberFolder(file.parent) for file in sorted(self.path.glob(f"*/{RECORD}"))]

    def names(self) -> list[str]:
        """Also of those that were interrupted with nothing to show but a log."""
        folders = [*(folder.path for folder in self.finished()), *(log.parent for log in self.path.glob(f"*/{LOGS}"))]
        return sorted({*(unquote(folder.name) for folder in folders), *self.unfinished()})

    def unfinished(self) -> list[str]:
        return sorted({unquote(file.parent.name) for file in self.path.glob("*/checkpoint-*")})

    def lock(self, name: str) -> AbstractContextManager[None]:
        return locked(self.root / "locks" / f"member-{file_name('member', name)}.lock", f"Member {name}")


def read_scores_file(file: Path, split: Split, ids: Iterable[str], fix: str) -> Floats:
    """In the order of `ids`, which are those of the split's rows. An unreadable image has NaN."""
    stored, metadata = read_arrays(file, fix)
    if metadata["order"] == split.order:
        return stored["scores"]
    place = {id_: row for row, id_ in enumerate(json.loads(stored["ids"].tobytes()))}
    return stored["scores"][[place[id_] for id_ in ids]]


def write_scores_file(file: Path, split: Split, ids: Sequence[str], scores: Floats) -> None:
    listed = np.frombuffer(json.dumps(ids).encode(), np.uint8)
    write_bytes(file, arrays_to_bytes({"scores": scores, "ids": listed}, order=split.order))
