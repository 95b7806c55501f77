"""Scores that came from elsewhere, with no network behind them."""

from collections.abc import Collection
from typing import Literal

from pad_ensemble.core.fingerprints import Digest, fingerprint
from pad_ensemble.members.member import Member
from pad_ensemble.workspace.records import Dataset, Split


class Imported(Member):
    made_by = "import-scores"

    kind: str = "imported"
    # For each split that scores were imported for, their fingerprint.
    imported: dict[str, Digest]
    # What a high score meant in the files that they came from.
    higher: Literal["attack", "live"] | None = None
    # The train splits whose scores were said to be out of fold.
    out_of_fold: tuple[str, ...] = ()

    def held_out(self, dataset: Dataset) -> list[str]:
        return [*super().held_out(dataset), *self.out_of_fold]

    def version(self, fitted_on: Collection[str]) -> str:
        return fingerprint(*map(self.imported.get, sorted(fitted_on)), self.scale)

    def scores_made_by(self, split: Split) -> str | None:
        return self.imported.get(split.name)

    def describe(self) -> str:
        return "imported scores"


KIND = Imported
