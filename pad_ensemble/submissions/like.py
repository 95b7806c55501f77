"""A format that is taken from the organisers' sample submission."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import pandas as pd

from pad_ensemble.core.errors import PadError, first_few, unknown
from pad_ensemble.core.wording import option
from pad_ensemble.data.headers import column_key
from pad_ensemble.data.labels import class_of_true
from pad_ensemble.data.manifest import column
from pad_ensemble.data.score_tables import PLAIN_NAMES
from pad_ensemble.data.tables import read_cells
from pad_ensemble.data.words import OTHER_CLASS
from pad_ensemble.submissions._format import COMPLEMENT, Format
from pad_ensemble.submissions._listing import count_known, is_numbers, most_known


def format_like(
    sample: Path,
    higher: Literal["attack", "live"],
    samples: pd.DataFrame,
    columns: Mapping[str, str],
    zipped: bool,
    class_of_one: Mapping[str, str],
) -> tuple[Format, pd.DataFrame]:
    """The format, and the sample's cells under the format's names.

    `columns` may name its `id` and its `score`. `class_of_one` is the data set's.
    """
    if sample.suffix.lower() == ".json":
        raise PadError(f"{sample} is no table. Describe it as a {option('format')}, as celeba-spoof is.")
    header, separator, table = read_cells(sample)
    titles = header or [f"column {place + 1}" for place in table]
    named = _places_named(columns, titles)
    candidates = table[[named["id"]]] if "id" in named else table
    known = {"sample": samples["id"], "video": column(samples, "video").replace("", None).dropna()}
    ids = {per: most_known(candidates, names) for per, names in known.items() if len(names)}
    count, per = max(((count_known(ids[per], known[per]), per) for per in ids), key=lambda pair: pair[0])
    if not count:
        raise PadError(
            f"No column of {sample} holds the ids of this split, which read like '{samples['id'].iloc[0]}'. "
            f"Check {option('split')}."
        )
    others = table.drop(columns=ids[per].name)
    pair = _column_of_each_class(others, titles)
    if (score := named.get("score", pair.get(higher))) is None:
        score = _score_place(others, titles, sample)
    _require_direction(sample, titles[score], higher, {} if "score" in named else class_of_one)
    names = {place: f"column {place + 1}" for place in table} | {ids[per].name: "id", score: "score"}
    if pair.get(higher) == score:
        names[pair[OTHER_CLASS[higher]]] = COMPLEMENT
    echoed = [titles[place] for place, name in names.items() if name.startswith("column") and titles[place]]
    description = {
        "columns": list(names.values()),
        "header": header,
        "separator": separator,
        "zip_entry": sample.name if zipped else None,
        "per": per,
        "ids_may_repeat": not ids[per].is_unique,
        "higher": higher,
        "note": f"These columns are as they stand in {sample}: {first_few(echoed)}." if echoed else None,
    }
    return Format.checked(description, sample), table.rename(columns=names).drop(columns="score")


def _class_of(title: str) -> str:
    return PLAIN_NAMES.get(column_key(title)) or class_of_true(title)


def _column_of_each_class(others: pd.DataFrame, titles: list[str]) -> dict[str, int]:
    """Empty unless both classes have one."""
    places = {named: int(place) for place in others if (named := _class_of(titles[place]))}
    return places if len(places) == 2 else {}


def _require_direction(sample: Path, title: str, higher: str, class_of_one: Mapping[str, str]) -> None:
    if (meant := _class_of(title)) and meant != higher:
        raise PadError(f"{sample} calls its scores {title}, so higher means {meant}. Use {option('higher', meant)}.")
    if (meant := class_of_one.get(column_key(title), higher)) != higher:
        raise PadError(
            f"{sample} calls its scores {title}, and in train a {title} of 1 is {meant}. Use "
            f"{option('higher', meant)}. If the rules differ, add {option('column', f'score={title}')}."
        )


def _places_named(columns: Mapping[str, str], titles: list[str]) -> dict[str, int]:
    places = {column_key(title): place for place, title in enumerate(titles)}
    for ours, theirs in columns.items():
        if ours not in ("id", "score"):
            raise unknown("column", ours, ["id", "score"])
        if column_key(theirs) not in places:
            raise unknown("column", theirs, titles)
    return {ours: places[column_key(theirs)] for ours, theirs in columns.items()}


def _score_place(others: pd.DataFrame, titles: list[str], sample: Path) -> int:
    """The only column of numbers, not counting any that only numbers the rows."""
    numeric = [place for place, cells in others.items() if is_numbers(cells) and titles[place]]
    if not numeric and others.shape[1] == 1:
        ((place, cells),) = others.items()
        if is_numbers(cells.mode()):
            return int(place)
        raise PadError(
            f"Column {titles[place]} of {sample} holds words such as '{cells.mode()[0]}', and a submission holds "
            f"numbers. To write those there all the same, add {option('column', f'score={titles[place]}')}."
        )
    numbering = [place for place in numeric if others[place].is_unique and others[place].str.isdigit().all()]
    if len(candidates := [place for place in numeric if place not in numbering] or numeric) != 1:
        raise PadError(
            f"It cannot be told which column of {sample} ({first_few(titles, 8)}) takes the scores. "
            f"Name it with {option('column', 'score=NAME')}."
        )
    return int(candidates[0])
