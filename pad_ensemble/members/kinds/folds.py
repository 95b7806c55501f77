"""K copies of another kind of member. Each has left out one fold of train and val, and it alone scores that fold."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field, SerializeAsAny, field_validator

from pad_ensemble.core.arrays import Codes, Floats
from pad_ensemble.core.checksums import arrays_to_bytes, read_arrays
from pad_ensemble.core.errors import first_few
from pad_ensemble.core.fingerprints import Digest, fingerprint
from pad_ensemble.core.progress import duration
from pad_ensemble.core.roles import HELD_OUT
from pad_ensemble.inference.facts import MemberFacts
from pad_ensemble.inference.quality import most_lenient
from pad_ensemble.members.member import Member, find_kind
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.member_folders import RETRAIN, MemberFolder
from pad_ensemble.workspace.records import Dataset, Split, Training

if TYPE_CHECKING:
    import torch

    from pad_ensemble.inference.scoring import Scorer
    from pad_ensemble.workspace.selections import Selection


class Folds(Member):
    made_by = "train-member"

    kind: str = "folds"
    # They share this member's name and folder.
    copies: tuple[SerializeAsAny[Member], ...] = Field(min_length=2)
    by: Literal["subject", "video", "domain", "fold"]
    fold_names: tuple[str, ...]
    # Of the file that says which image is in which fold.
    assignment: Digest
    auc: float | None = None

    @field_validator("copies", mode="before")
    @classmethod
    def _each_as_its_kind(cls, copies: Any) -> list[Any]:
        return [
            find_kind(each.get("kind", "")).model_validate(each) if isinstance(each, dict) else each for each in copies
        ]

    def facts(self) -> MemberFacts | None:
        known = [facts for copy in self.copies if (facts := copy.facts())]
        # Between them the copies have seen all folds, so a face is judged if it is like those of any.
        limits = most_lenient(facts.limits for facts in known)
        flops = len(self._merged) * known[0].flops_per_view
        return known[0].model_copy(update={"limits": limits, "flops_per_view": flops})

    def scorers(self, workspace: Workspace, device: torch.device) -> list[Scorer]:
        return [scorer for copy in self._merged for scorer in copy.scorers(workspace, device)]

    def graphs(self, workspace: Workspace) -> list[bytes]:
        return [graph for copy in self._merged for graph in copy.graphs(workspace)]

    def logits_at_hand(self, workspace: Workspace, split: Split, device: torch.device) -> Floats | None:
        first, *others = self._merged
        return None if others else first.logits_at_hand(workspace, split, device)

    def copy_of_rows(self, workspace: Workspace, split: Split) -> Codes | None:
        if split.name not in self.data:
            return None
        stored = read_arrays(workspace.member_folders[self.name].file("folds", self.assignment), RETRAIN)[0]
        return stored["folds"][np.searchsorted(stored["digests"], workspace.splits.store(split).field("rgb", "digest"))]

    def held_out(self, dataset: Dataset) -> list[str]:
        return list(dict.fromkeys([*self.data, *super().held_out(dataset)]))

    def leaks(self, workspace: Workspace, selection: Selection) -> list[str]:
        from pad_ensemble.data.folds import groups_by, in_several_folds

        if self.data.keys().isdisjoint(split.name for split in selection.splits):
            return []
        pool = workspace.splits.joined(HELD_OUT, [workspace.splits[name] for name in self.data])
        folds = [copies for split in pool.splits if (copies := self.copy_of_rows(workspace, split)) is not None]
        parted = in_several_folds(groups_by(pool.samples, "subject"), np.concatenate(folds)[pool.first_rows])
        if not parted.any():
            return []
        return [
            f"{parted.sum():,} of the {pool.count:,} samples in the folds by {self.by} are of people or videos that "
            f"are in another fold too, such as {first_few(pool.samples['id'][parted], 2)}. That can flatter held-out "
            "figures."
        ]

    def scores_made_by(self, split: Split) -> str:
        # A test split can hold the very images of val, and gets the mean of the copies all the same.
        return fingerprint(self.version([]), split.name in self.data)

    def files(self, folder: MemberFolder) -> list[Path]:
        return [folder.file("folds", self.assignment), *(file for copy in self.copies for file in copy.files(folder))]

    @property
    def trainings(self) -> list[Training]:
        return [training for copy in self.copies for training in copy.trainings]

    @property
    def origin(self) -> str:
        return f"{len(self.copies)} folds by {self.by}"

    @property
    def held_out_auc(self) -> float | None:
        return self.auc

    @property
    def _merged(self) -> Sequence[Member]:
        return self.copies[0].merged(self.copies)

    def describe(self) -> str:
        areas = ["-" if copy.held_out_auc is None else f"{copy.held_out_auc:.4f}" for copy in self.copies]
        named = self.by in ("domain", "fold")
        each = ", ".join(f"{name} {area}" if named else area for name, area in zip(self.fold_names, areas, strict=True))
        seconds, facts = sum(training.seconds for training in self.trainings), self.facts()
        return (
            f"{self.origin}, held-out AUC {self.auc:.4f} (by fold: {each}), {duration(seconds)}; {facts and facts.cost}"
        )


def assignment_bytes(digests: Codes, folds: Codes) -> bytes:
    """Images are known by their digests, so that moving or reordering the files changes nothing."""
    order = np.lexsort([folds, digests])
    return arrays_to_bytes({"digests": digests[order], "folds": folds[order]})


KIND = Folds
