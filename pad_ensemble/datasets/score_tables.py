"""Tables of scores, as other people hand them over: `id[,label][,subject],MEMBER...`, or one member to a file."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic_core import to_json

from pad_ensemble.datasets.ids import ID_NAMES
from pad_ensemble.datasets.manifest import has
from pad_ensemble.datasets.tables import (
    column_key,
    find_header,
    is_number,
    numbers,
    read_list,
    read_table,
    require_unique,
)
from pad_ensemble.datasets.words import SPLIT_WORDS, label_words, split_name
from pad_ensemble.errors import PadError, first_few
from pad_ensemble.metrics import Floats

# What a table may say of its samples. Any other column is a member.
FACTS = ("label", "subject", "video", "attack_type")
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

    def scores(self, name: str) -> Floats:
        values = numbers(self.members[name], self.file)
        if len(broken := self.samples["id"][~np.isfinite(values)]):
            raise PadError(
                f"{self.file}, line {broken.index[0]}: column {name} is empty, NaN or infinite for "
                f"{first_few(broken)}. Every sample needs a finite score."
            )
        return values


def read_scores(file: Path, live_label: int | None = None) -> ScoreTable:
    keys = (*ID_NAMES, "test_label")
    table = read_table(file, keys, text=NOT_MEMBERS) if find_header(file, keys) else _list_ending_in("score", file)
    members = [name for name in table if name not in NOT_MEMBERS]
    if "is_bonafide" in table:  # bob.pad adds whatever else it knows of a sample as further columns.
        members = [name for name in members if column_key(name) == "score"]
    unused = [name for name in members if _is_text(table[name])]
    if not (members := [name for name in members if name not in unused]):
        raise PadError(f"{file} has no column of scores. It should read id,label,subject and then one per member.")
    return ScoreTable(file, _samples(table, file, live_label), table[members], unused)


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


def table_text(samples: pd.DataFrame, members: list[str], scores: Floats) -> Iterator[str]:
    """The CSV that `read_scores` takes, piece by piece, with every bit of every score."""
    if clashing := [name for name in members if column_key(name) in NOT_MEMBERS]:
        raise PadError(f"A member named {first_few(clashing)} would be read as another column. Use --members.")
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow([*samples, *members])
    yield header.getvalue()
    facts = [_quoted(cells) for _, cells in samples.items()]
    for start in range(0, len(samples), ROWS_PER_CHUNK):
        rows = slice(start, start + ROWS_PER_CHUNK)
        # A JSON encoder also prints the shortest digits that read back exactly, and many times faster than `repr`.
        digits = to_json(scores[rows].tolist()).decode()[2:-2].split("],[")
        yield "\n".join(map(",".join, zip(*(cells[rows] for cells in facts), digits, strict=True))) + "\n"


def _is_text(cells: pd.Series) -> bool:
    return cells.dtype.kind not in "fiu" and not any(is_number(cell.replace(",", ".")) for cell in cells.tolist())


def _quoted(cells: pd.Series) -> list[str]:
    needs_quotes = re.compile('[",\r\n]').search
    return ['"' + cell.replace('"', '""') + '"' if needs_quotes(cell) else cell for cell in cells.tolist()]


def _list_ending_in(last: str, file: Path) -> pd.DataFrame:
    """Lines of `id VALUE`, or CASIA-SURF's `colour depth ir VALUE`."""
    table = read_list(file)
    if table.shape[1] < 2 or not all(re.search(r"\.[A-Za-z]+$", cell) for cell in table.iloc[0, 1:-1]):
        raise PadError(
            f"{file} has no header with an 'id' column, and line {table.index[0]} is not an id and its {last}. "
            f"Start the file with a header such as id,{last}."
        )
    return pd.DataFrame({"id": table[0], last: table.iloc[:, -1]})


def _samples(table: pd.DataFrame, file: Path, live_label: int | None) -> pd.DataFrame:
    if "is_bonafide" in table:
        table = table.assign(**{ours: table[name] for name, ours in BOB_NAMES.items() if name in table})
        table["label"], live_label = table["label"].str.casefold().replace({"true": "1", "false": "0"}), 1
    ids = table[next(name for name in (*ID_NAMES, "test_label") if name in table)]
    require_unique(ids, file)
    samples = pd.DataFrame({"id": ids} | {name: table[name] for name in FACTS if has(table, name)})
    if "label" in samples:
        samples["label"] = label_words(samples["label"], file, live_label)
    return samples
