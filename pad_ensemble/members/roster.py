"""The members that a workspace holds, each read as its kind, with their cached scores."""

from collections.abc import Iterable
from pathlib import Path

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError, unknown
from pad_ensemble.core.files import read_record
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.progress import log
from pad_ensemble.core.settings import Settings
from pad_ensemble.core.wording import either
from pad_ensemble.members.member import Member, find_kind
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.member_folders import MemberFolder, read_scores_file, write_scores_file
from pad_ensemble.workspace.records import Split


class _Heading(Settings, extra="ignore"):
    kind: str


class Roster:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.folders = workspace, workspace.member_folders

    def all(self) -> dict[str, Member]:
        members = {}
        for folder in self.folders.finished():
            member = read_member(folder)
            if folder.path == self.folders[member.name].path:
                members[member.name] = member
            elif folder.path not in self.folders.copies_named:
                self.folders.copies_named.add(folder.path)
                log.warning(f"{folder.path} is a copy of the member {member.name}, and is left out.")
        return members

    def find(self, name: str) -> Member | None:
        if not (folder := self.folders[name]).record_file.exists():
            return None
        if (member := read_member(folder)).name != name:
            raise PadError(
                f"{folder.path} holds a copy of the member {member.name}. Move it away, or use another name."
            )
        return member

    def __getitem__(self, name: str) -> Member:
        if member := self.find(name):
            return member
        raise PadError(
            f"{unknown('member', name, self.all())} Members come from {either('train-member', 'import-scores')}."
        )

    def named(self, names: Iterable[str]) -> list[Member]:
        return [self[name] for name in dict.fromkeys([names] if isinstance(names, str) else names)]

    def save(self, member: Member) -> None:
        scores = [self.scores_file(member, split) for split in self.workspace.splits.dataset().splits.values()]
        self.folders[member.name].save(member, [*scores, *member.files(self.folders[member.name])])

    def has_scores(self, member: Member, split: Split) -> bool:
        return self.scores_file(member, split).exists()

    def scores(self, member: Member, split: Split) -> Floats:
        """The cached score of each row."""
        fix = "Delete it, and it is computed again." if member.facts() else "Import those scores again."
        return read_scores_file(self.scores_file(member, split), split, self.workspace.splits.rows(split)["id"], fix)

    def save_scores(self, member: Member, split: Split, scores: Floats) -> None:
        write_scores_file(
            self.scores_file(member, split), split, self.workspace.splits.rows(split)["id"].tolist(), scores
        )

    def scores_file(self, member: Member, split: Split) -> Path:
        made_by = member.scores_made_by(split)
        if member.looks_beyond_store(split):
            made_by = fingerprint(made_by, split.frames)
        return self.folders[member.name].scores_file(made_by, split)


def read_member(folder: MemberFolder) -> Member:
    fix = "Restore it from a copy, or delete it and make the member again."
    return read_record(folder.record_file, find_kind(read_record(folder.record_file, _Heading, fix).kind), fix)
