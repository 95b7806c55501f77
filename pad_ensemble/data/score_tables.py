"""Tables of scores, as other people hand them over: `id[,label][,subject],MEMBER...`, or one member to a file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic_core import to_json

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.wording import option
from pad_ensemble.data.bookkeeping import are_whole
from pad_ensemble.data.formulas import escaped, unescaped
from pad_ensemble.data.ids import ID_NAMES
from pad_ensemble.data.manifest import has
from pad_ensemble.data.tables import (
    column_key,
    find_header,
    first_line,
    is_number,
    numbers,
    read_list,
    read_table,
    require_unique,
)
from pad_ensemble.data.words import SPLIT_WORDS, label_words, split_name

# What a table may say of its samples. Any other column is a member.
FACTS = ("label", "subject", "video", "attack_type", "domain")
BOB_NAMES = {"test_label": "id", "claimed_id": "subject", "is_bonafide": "label"}
NOT_MEMBERS = (*ID_NAMES, *FACTS, *BOB_NAMES, "split")
# Names that tell what a column holds but not whose it is, and what a high score then means.
PLAIN_NAMES = {
    **dict.fromkeys(["score", "scores", "prob", "probability", "prediction", "pred", "logit"], ""),
    **dict.fromkeys(["p_attack", "p_spoof", "p_fake"], "attack"),
    **dict.fromkeys(["p_live", "p_real"], "live"),
}
ROWS_PER_CHUNK = 20_000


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


def read_scores(file: Path, live_label: int | None = None) -> ScoreTable:
    keys = (*ID_NAMES, "test_label")
    table = read_table(file, keys, text=NOT_MEMBERS) if find_header(file, keys) else _list_ending_in("score", file)
    table.columns = unescaped(pd.Series(table.columns, dtype=str))
    members = [name for name in table if name not in NOT_MEMBERS]
    if "is_bonafide" in table:  # bob.pad adds whatever else it knows of a sample as further columns.
        members = [name for name in members if column_key(name) == "score"]
    unused = [name for name in members if _is_text(table[name])]
    if not (members := [name for name in members if name not in unused]):
        raise PadError(f"{file} has no column of scores. It should read id,label,subject and then one per member.")
    return ScoreTable(file, _samples(table, file, live_label), table[members], unused, "is_bonafide" in table)


def read_labels(file: Path, split: str, live_label: int | None = None) -> pd.DataFrame:
    """`id`, `label` and any other facts, from a manifest or from a list whose lines end in the label."""
    table = read_table(file, ID_NAMES) if find_header(file, ID_NAMES) else _list_ending_in("label", file)
    if has(table, "split") and (in_split := table["split"].map(split_name) == split).any():
        table = table[in_split]
    if not has(table, "label"):
        raise PadError(f"{file} has no labels. It needs the columns id and label.")
    return _samples(table, file, live_label)


def name_after(file: Path, split: str) -> str:
    """`cdcn_val.csv`, `test-cdcn.txt.gz` and `cdcn/val.csv` are all of the member `cdcn`."""
    stem = Path(file.stem).stem if file.suffix.lower() == ".gz" else file.stem
    word = "|".join(map(re.escape, [split, "eval", *SPLIT_WORDS]))
    return re.sub(rf"(^|[-_. ])({word})$|^({word})[-_. ]", "", stem, flags=re.IGNORECASE) or file.absolute().parent.name


def header_line(facts: list[str], members: list[str]) -> str:
    """Of the CSV that `read_scores` takes."""
    if clashing := [name for name in members if column_key(name) in NOT_MEMBERS]:
        raise PadError(
            f"A member named {first_few(clashing)} would be read as another column. Use {option('members')}."
        )
    return ",".join(_quoted(pd.Series([*facts, *members], dtype=str))) + "\n"


def starts_with(file: Path, line: str) -> bool:
    try:
        return first_line(file) == (0, line.strip())
    except PadError:
        return False


def table_rows(samples: pd.DataFrame, scores: Floats) -> Iterator[str]:
    """The rest of that CSV, piece by piece, with every bit of every score."""
    facts = [_quoted(cells) for _, cells in samples.items()]
    for start in range(0, len(samples), ROWS_PER_CHUNK):
        rows = slice(start, start + ROWS_PER_CHUNK)
        digits = [_in_full(row) for row in scores[rows].tolist()]
        yield "\n".join(map(",".join, zip(*(cells[rows] for cells in facts), digits, strict=True))) + "\n"


def _in_full(scores: list[float]) -> str:
    """The shortest digits that read back exactly, with commas between. JSON's encoder is far faster than repr."""
    return to_json(scores).decode().strip("[]")


def _is_text(cells: pd.Series) -> bool:
    return cells.dtype.kind not in "fiu" and not any(is_number(cell.replace(",", ".")) for cell in cells.tolist())


def _quoted(cells: pd.Series) -> list[str]:
    needs_quotes = re.compile('[",\r\n]').search
    return ['"' + cell.replace('"', '""') + '"' if needs_quotes(cell) else cell for cell in escaped(cells).tolist()]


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


def _samples(table: pd.DataFrame, file: Path, live_label: int | None) -> pd.DataFrame:
    if "is_bonafide" in table:
        table = table.assign(**{ours: table[name] for name, ours in BOB_NAMES.items() if name in table})
        table["label"], live_label = table["label"].str.casefold().replace({"true": "1", "false": "0"}), 1
    ids = table[next(name for name in (*ID_NAMES, "test_label") if name in table)]
    require_unique(ids, file)
    samples = pd.DataFrame({"id": ids} | {name: table[name] for name in FACTS if has(table, name)}).apply(unescaped)
    if "label" in samples:
        samples["label"] = label_words(samples["label"], file, live_label)
    return samples
