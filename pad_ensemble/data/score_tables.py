"""Tables of scores, as other people hand them over: `id[,label][,subject],MEMBER...`, or one member to a file."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.wording import option
from pad_ensemble.data.bob_files import BOB_NAMES, four_columns, with_our_columns
from pad_ensemble.data.bookkeeping import are_whole
from pad_ensemble.data.columns import labels_in, naming_column
from pad_ensemble.data.formulas import unescaped
from pad_ensemble.data.headers import Renames, column_key, is_number
from pad_ensemble.data.ids import ID_NAMES
from pad_ensemble.data.labels import LiveLabel
from pad_ensemble.data.manifest import has
from pad_ensemble.data.tables import as_table, numbers, read_list, read_table, require_unique
from pad_ensemble.data.words import SPLIT_WORDS, split_name

# What a table may say of its samples. Any other column is a member.
FACTS = ("label", "subject", "video", "attack_type", "domain")
NOT_MEMBERS = (*ID_NAMES, *FACTS, *BOB_NAMES, "split")
# Names that tell what a column holds but not whose it is, and what a high score then means.
PLAIN_NAMES = {
    **dict.fromkeys(["score", "scores", "prob", "probability", "prediction", "pred", "logit"], ""),
    **dict.fromkeys(["p_attack", "p_spoof", "p_fake"], "attack"),
    **dict.fromkeys(["p_live", "p_real", "liveness_score"], "live"),
}
# The name that a DataFrame goes by in messages.
IN_MEMORY = Path("DataFrame")


@dataclass(frozen=True)
class ScoreTable:
    file: Path
    # `id`, and those of `FACTS` that the file has. The index is the line number.
    samples: pd.DataFrame
    # The other columns, by their names in the file.
    members: pd.DataFrame
    # Columns of text, such as remarks.
    unused: list[str]
    # Whether it is one of bob.pad's, whose ACER goes by the worst attack type.
    from_bob: bool
    # What to tell the user if its samples lack the labels that they need.
    how_to_label: str

    def values(self, name: str) -> Floats:
        return numbers(self.members[name], self.file)

    def scores(self, name: str) -> Floats:
        values = self.values(name)
        if len(broken := self.samples["id"][~np.isfinite(values)]):
            raise PadError(
                f"{self.file}, line {broken.index[0]}: column {name} is empty, NaN or infinite for "
                f"{first_few(broken)}. Every sample needs a finite score."
            )
        return values


@dataclass(frozen=True)
class ScoreReader:
    """What the user has said of the files."""

    live_label: LiveLabel | None = None
    renames: Renames = field(default_factory=Renames)
    # Columns that are known to hold scores.
    members: Collection[str] = ()
    # The ids of the rows of an array, which has none of its own.
    ids_file: Path | None = None

    def scores(self, source: Path | pd.DataFrame) -> ScoreTable:
        file = source if isinstance(source, Path) else IN_MEMORY
        table = self._table(source, file)
        table.columns = unescaped(pd.Series(table.columns, dtype=str))
        if from_bob := "is_bonafide" in table:
            table = with_our_columns(table)
        table = self._with_ids(table, file)
        others = [name for name in table if name not in NOT_MEMBERS]
        if not others and "label" in table and table["label"].str.fullmatch(r"\d*[.,]\d*[1-9].*").any():
            table, others = table.rename(columns={"label": "score"}), ["score"]  # A submission headed id,label.
        # A lone column holds scores, whatever it is called.
        free = [name for name in others if name not in self.members and len(others) > 1]
        samples, label_column, how_to_label = self._samples(table, free, file)
        others = [name for name in others if name != label_column]
        unused = [name for name in others if _is_text(table[name])]
        if not (members := [name for name in others if name not in unused]):
            raise PadError(f"{file} has no column of scores. It should read id,label,subject and then one per member.")
        return ScoreTable(file, samples, table[members], unused, from_bob, how_to_label)

    def labels(self, file: Path, split: str) -> pd.DataFrame:
        """`id`, `label` and any other facts, from a manifest or from a list whose lines end in the label."""
        table = read_table(file, ID_NAMES, renames=self.renames)
        table = self._with_ids(_list_ending_in("label", file) if table is None else table, file)
        if has(table, "split") and (in_split := table["split"].map(split_name) == split).any():
            table = table[in_split]
        samples, _, how_to_label = self._samples(table, [name for name in table if name not in NOT_MEMBERS], file)
        if not has(samples, "label"):
            raise PadError(f"{file} has no labels. {how_to_label or 'It needs the columns id and label.'}")
        return samples

    def _table(self, source: Path | pd.DataFrame, file: Path) -> pd.DataFrame:
        if isinstance(source, pd.DataFrame):
            return as_table(source, file, NOT_MEMBERS, self.renames)
        keys = (*ID_NAMES, "test_label")
        if (table := read_table(file, keys, NOT_MEMBERS, self.renames)) is None:
            return bobs if (bobs := four_columns(file)) is not None else _list_ending_in("score", file)
        if table.columns.isin(keys).any() or is_array(file):
            return table
        # Ids are text even where they look like numbers, so the column that has them is read again as such.
        theirs = column_key(naming_column(table, "id", ID_NAMES, file))
        again = read_table(file, keys, (*NOT_MEMBERS, theirs), self.renames)
        return (table if again is None else again).rename(columns={theirs: "id"})

    def _with_ids(self, table: pd.DataFrame, file: Path) -> pd.DataFrame:
        if is_array(file) and not table.columns.isin(ID_NAMES).any():
            return table.assign(id=self._ids_of_array(table, file))
        names = naming_column(table, "id", (*ID_NAMES, "test_label"), file)
        return table.assign(id=table[names].convert_dtypes().astype(str)).drop(columns={names} - {"id"})

    def _ids_of_array(self, table: pd.DataFrame, file: Path) -> list[str]:
        if self.ids_file is None or self.ids_file == file:
            raise PadError(
                f"{file} holds no ids, and scores are never joined by their position alone. Give the list whose order "
                f"it follows with {option('ids', 'FILE')}."
            )
        listed = read_table(self.ids_file, ID_NAMES, renames=self.renames)
        ids = read_list(self.ids_file)[0] if listed is None else self._with_ids(listed, self.ids_file)["id"]
        if len(ids) != len(table):
            raise PadError(f"{file} has {len(table):,} rows, and {self.ids_file} lists {len(ids):,} samples.")
        if table.shape[1] > 1 and not self.members and np.allclose(table.sum(axis=1, numeric_only=True), 1, atol=1e-3):
            raise PadError(
                f"Each row of {file} sums to 1, so its columns are one model's classes. Choose one of "
                f"{first_few(table)} with {option('members')}, and name it with {option('as')}."
            )
        return ids.tolist()

    def _samples(self, table: pd.DataFrame, free: list[str], file: Path) -> tuple[pd.DataFrame, str | None, str]:
        require_unique(table["id"], file)
        samples = pd.DataFrame({name: unescaped(table[name]) for name in ("id", *FACTS) if has(table, name)})
        labels, label_column, how_to_label = labels_in(samples.join(table[free]), free, file, self.live_label)
        told = {name: labels[name] for name in labels if name == "label" or name not in samples}
        return samples.assign(**told), label_column, how_to_label


def is_array(file: Path) -> bool:
    return file.suffix.lower() == ".npy"


def name_after(file: Path, split: str) -> str:
    """`cdcn_val.csv`, `test-cdcn.txt.gz` and `cdcn/val.csv` are all of the member `cdcn`."""
    stem = Path(file.stem).stem if file.suffix.lower() == ".gz" else file.stem
    word = "|".join(map(re.escape, [split, "eval", *SPLIT_WORDS]))
    return re.sub(rf"(^|[-_. ])({word})$|^({word})[-_. ]", "", stem, flags=re.IGNORECASE) or file.absolute().parent.name


def _is_text(cells: pd.Series) -> bool:
    return cells.dtype.kind not in "fiu" and not any(is_number(cell.replace(",", ".")) for cell in cells.tolist())


def _list_ending_in(last: str, file: Path) -> pd.DataFrame:
    """Lines of `id VALUE`, or CASIA-SURF's `colour depth ir VALUE`."""
    table = read_list(file)
    if table.shape[1] < 2 or not all(re.search(r"\.[A-Za-z]+$", cell) for cell in table.iloc[0, 1:-1]):
        raise PadError(
            f"{file} has no header with an 'id' column, and line {table.index[0]} is not an id and its {last}. "
            f"Start the file with a header such as id,{last}."
        )
    ids, values = table[0], table.iloc[:, -1]
    if (
        ids.str.fullmatch(r"[-+]?[\d.]+([eE][-+]?\d+)?").all()
        and all(map(is_number, ids))
        and not are_whole(numbers(ids, file))
    ):
        raise PadError(
            f"{file} has no header, and its lines start with numbers such as {ids.iloc[0]}, which look like scores and "
            "not like ids. Each line needs the id of its sample: start the file with a header such as id,score."
        )
    if last == "score" and len(values) > 2 and values.isin(["0", "1", "-1", "+1"]).all():
        raise PadError(
            f"{file} has no header, and its lines end in 0 or 1 alone, which look like labels. If they are scores, "
            "start the file with the header id,score."
        )
    return pd.DataFrame({"id": ids, last: values})
