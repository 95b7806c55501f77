"""A selection: the rows of some splits, as one table and one store."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Codes, Flags
from pad_ensemble.core.errors import PadError
from pad_ensemble.core.roles import MAIN_SOURCE, Balance
from pad_ensemble.data.clips import sample_ids
from pad_ensemble.data.manifest import attack_flags, column
from pad_ensemble.metrics.domains import evened_rows
from pad_ensemble.workspace.records import Split

if TYPE_CHECKING:
    from pad_ensemble.data.store import Store
    from pad_ensemble.workspace.splits import Splits


class Selection:
    """`rows` are what is stored and scored. `samples` are what is measured and submitted, with each clip as one."""

    def __init__(self, name: str, splits: Sequence[Split], storage: Splits) -> None:
        self.name, self.splits, self._storage = name, list(splits), storage
        self.count, self.live, self.attack = (
            sum(getattr(split, what) for split in splits) for what in ("samples", "live", "attack")
        )

    @property
    def has_images(self) -> bool:
        return all(split.modalities for split in self.splits)

    @property
    def is_measurable(self) -> bool:
        return self.live + self.attack == self.count and self.live > 0 and self.attack > 0

    def labelled(self) -> Self:
        """Itself, once it is sure that error rates can be measured on it."""
        if lacking := self.count - self.live - self.attack:
            raise PadError(
                f"{lacking:,} of the {self.count:,} samples of {self.name} have no label, and this needs them all."
            )
        if not self.is_measurable:
            absent = "attack" if self.live else "live"
            raise PadError(f"The {self.name} split has no {absent} samples, and this needs both classes.")
        return self

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Names that two splits might share get that of their source in front, or if need be that of their split."""
        tables = [self._storage.rows(split) for split in self.splits]
        if len(tables) == 1:
            return tables[0]
        sources = [split.source for split in self.splits]
        by_source = ["" if source == MAIN_SOURCE or len(set(sources)) == 1 else f"{source}:" for source in sources]
        rows = _joined(tables, by_source, by_source)
        return rows if rows["id"].is_unique else _joined(tables, [f"{each.name}:" for each in self.splits], by_source)

    @cached_property
    def sample_of_row(self) -> Codes:
        if all(split.rows == split.samples for split in self.splits):
            return np.arange(self.count)
        codes = [pd.factorize(sample_ids(self._storage.rows(split)))[0] for split in self.splits]
        starts = np.cumsum([0, *(split.samples for split in self.splits)])
        return np.concatenate([each + start for each, start in zip(codes, starts[:-1], strict=True)])

    @cached_property
    def first_rows(self) -> Codes:
        """Of each sample."""
        return np.unique(self.sample_of_row, return_index=True)[1]

    @cached_property
    def samples(self) -> pd.DataFrame:
        if "clip" not in self.rows:
            return self.rows
        firsts = self.rows.iloc[self.first_rows].reset_index(drop=True)
        return firsts.assign(id=sample_ids(firsts), frame=column(firsts, "frame").where(firsts["clip"] == "", ""))

    @cached_property
    def is_attack(self) -> Flags:
        return attack_flags(self.samples)

    @cached_property
    def domains(self) -> pd.Series:
        """Of each sample. One that names none has its source as its domain."""
        sources = np.repeat([split.source for split in self.splits], [split.samples for split in self.splits])
        return column(self.samples, "domain").mask(column(self.samples, "domain") == "", sources)

    def counted(self, balance: Balance, frames: bool = False) -> Codes | slice:
        """The samples, or else the rows, that give this balance."""
        if balance == "class" or self.domains.nunique() == 1:
            return slice(None)
        domains, table = pd.factorize(self.domains, sort=True)[0], self.rows if frames else self.samples
        return evened_rows(
            attack_flags(table), domains[self.sample_of_row] if frames else domains, table["id"].argsort().to_numpy()
        )

    def store(self, rows: Codes | None = None, margin: float = 0, keep: bool = True) -> Store:
        """The faces of all its rows, or of those given, with at least this margin."""
        from pad_ensemble.data.store import JoinedStore  # It brings OpenCV, which scores alone do without.

        stores = [self._storage.store_reaching(split, margin, keep) for split in self.splits]
        return stores[0] if len(stores) == 1 and rows is None else JoinedStore(stores, rows)

    def by_split(self, values: Flags) -> Iterator[tuple[Split, Flags]]:
        """One value for each row, divided among the splits."""
        return zip(self.splits, np.split(values, np.cumsum([split.rows for split in self.splits])[:-1]), strict=True)


def _joined(tables: Sequence[pd.DataFrame], of_ids: Sequence[str], of_videos: Sequence[str]) -> pd.DataFrame:
    def prefixed(table: pd.DataFrame, **prefixes: str) -> pd.DataFrame:
        named = {name: prefix for name, prefix in prefixes.items() if prefix and name in table}
        return table.assign(
            **{name: table[name].mask(table[name] != "", prefix + table[name]) for name, prefix in named.items()}
        )

    parts = [
        prefixed(table, id=ids, clip=ids, video=videos)
        for table, ids, videos in zip(tables, of_ids, of_videos, strict=True)
    ]
    return pd.concat(parts, ignore_index=True).fillna("")
